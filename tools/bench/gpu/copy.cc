// Blocking copies between the host and a device, beside cudaMemcpy of the same memory.
#include "memory/copy.h"

#include <cstring>

#include "memory/allocation.h"
#include "platform/internal.h"
#include "tools/bench/gpu/gpu_bench.h"

namespace paddle_lite::bench {
namespace {

using memory::Allocation;
using Copier = void (*)(const Allocation& dst, const Allocation& src);

void Ours(const Allocation& dst, const Allocation& src) {
  memory::Copy(dst.place(), dst.ptr(), src.place(), src.ptr(), src.size());
}

void CudaMemcpy(const Allocation& dst, const Allocation& src) {
  const cudaMemcpyKind kind =
      is_gpu_place(dst.place()) ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
  Require(cudaMemcpy(dst.ptr(), src.ptr(), src.size(), kind));
  // Only this upload may return before it has landed, which ours does not.
  if (is_cpu_place(src.place())) Require(cudaStreamSynchronize(nullptr));
}

void AddCopy(const std::string& name, Copier copy, Place host_place, bool upload,
             std::size_t bytes) {
  Add(name, [=](benchmark::State& state) {
    const Allocation host = memory::Alloc(host_place, bytes);
    const Allocation device = memory::Alloc(kGpu, bytes);
    std::memset(host.ptr(), 1, bytes);
    Ours(device, host);
    for ([[maybe_unused]] auto step : state) {
      if (upload) {
        copy(device, host);
      } else {
        copy(host, device);
      }
    }
    state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(bytes));
  });
}

[[maybe_unused]] const bool kCopyRegistered = [] {
  for (const bool upload : {true, false}) {
    for (const Place host : {Place(CUDAPinnedPlace()), Place(CPUPlace())}) {
      for (const std::size_t bytes : {4 * kKiB, 64 * kKiB, kMiB, 16 * kMiB, 256 * kMiB}) {
        if (Simulated() && bytes >= kMiB) continue;
        const std::string name = std::string(upload ? "Copy/from_" : "Copy/to_") +
                                 (is_cpu_place(host) ? "pageable/" : "pinned/") + SizeName(bytes);
        AddCopy(name + "/paddle_lite", Ours, host, upload, bytes);
        AddCopy(name + "/cudaMemcpy", CudaMemcpy, host, upload, bytes);
      }
    }
  }
  return true;
}();

}  // namespace
}  // namespace paddle_lite::bench
