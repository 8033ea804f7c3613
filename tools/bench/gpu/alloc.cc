// An allocation and its free, beside CUDA's own allocators.
#include <cstdint>

#include "memory/allocation.h"
#include "platform/internal.h"
#include "tools/bench/gpu/gpu_bench.h"

namespace paddle_lite::bench {
namespace {

// The first round, which fills a pool, is not timed.
template <typename Round>
void TimeRounds(benchmark::State& state, const Round& round) {
  round();
  for ([[maybe_unused]] auto step : state) round();
}

void AddDevice(std::size_t bytes) {
  const std::string name = "Alloc/device/" + SizeName(bytes);
  Add(name + "/paddle_lite", [=](benchmark::State& state) {
    const Stream& stream = GpuStream();
    TimeRounds(state, [&] { benchmark::DoNotOptimize(memory::Alloc(kGpu, bytes, stream).ptr()); });
  });
  Add(name + "/cudaMallocAsync", [=](benchmark::State& state) {
    // Like ours, this pool then keeps what it has.
    cudaMemPool_t pool = nullptr;
    std::uint64_t threshold = UINT64_MAX;
    Require(cudaDeviceGetDefaultMemPool(&pool, kGpu.device()));
    Require(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
    cudaStream_t stream = GpuStream().native_handle();
    TimeRounds(state, [&] {
      void* block = nullptr;
      Require(cudaMallocAsync(&block, bytes, stream));
      Require(cudaFreeAsync(block, stream));
    });
    Require(cudaStreamSynchronize(stream));
  });
  Add(name + "/cudaMalloc", [=](benchmark::State& state) {
    TimeRounds(state, [&] {
      void* block = nullptr;
      Require(cudaMalloc(&block, bytes));
      Require(cudaFree(block));
    });
  });
}

void AddPinned(std::size_t bytes) {
  const std::string name = "Alloc/pinned/" + SizeName(bytes);
  Add(name + "/paddle_lite", [=](benchmark::State& state) {
    TimeRounds(state,
               [&] { benchmark::DoNotOptimize(memory::Alloc(CUDAPinnedPlace(), bytes).ptr()); });
  });
  Add(name + "/cudaHostAlloc", [=](benchmark::State& state) {
    TimeRounds(state, [&] {
      void* block = nullptr;
      Require(cudaHostAlloc(&block, bytes, cudaHostAllocPortable));
      Require(cudaFreeHost(block));
    });
  });
}

[[maybe_unused]] const bool kAllocRegistered = [] {
  for (const auto add : {AddDevice, AddPinned}) {
    for (const std::size_t bytes : {kKiB, 64 * kKiB, 2 * kMiB, 64 * kMiB}) {
      if (!Simulated() || bytes < kMiB) add(bytes);
    }
  }
  return true;
}();

}  // namespace
}  // namespace paddle_lite::bench
