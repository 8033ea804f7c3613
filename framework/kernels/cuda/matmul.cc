#include <algorithm>

#include "framework/kernels/cuda/kernels.h"
#include "memory/allocation.h"
#include "memory/pools.h"
#include "platform/device_context.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::gpu {

void Matmul(const Gemm& gemm, const Stream& stream) {
  Timeline& timeline = *TimelineOf(stream);
  const Queueing queueing(timeline);
  // The sizes that cuBLAS recommends. With a workspace for each call, streams share none, and a
  // result does not depend on what other streams are doing.
  const auto& context = DeviceContextPool::Instance().Get(CUDAPlace(stream.place().device()));
  const std::size_t recommended = (context.compute_capability() >= 90 ? 32 : 4) * kMiB;
  // Under a small limit the workspace yields to the tensors, down to the least that cuBLAS asks
  // for.
  constexpr std::size_t kShareOfLimit = 32;
  constexpr std::size_t kAlignment = 256;
  constexpr std::size_t kLeast = 16 * kKiB;
  const std::size_t share =
      RoundDown(memory::GetStats(stream.place()).limit / kShareOfLimit, kAlignment);
  const memory::Allocation workspace = [&] {
    try {
      return memory::Alloc(stream.place(), std::clamp(share, kLeast, recommended), stream);
    } catch (const Error& error) {
      FailBecause(error, "Matmul has no room for cuBLAS's workspace. ", error.what());
    }
  }();

  // Read by columns, each of our matrices is its transpose, and C' = B' A'.
  const auto matrix = [](const Gemm::Matrix& m) {
    return cuda::BlasGemm::Matrix{m.data, m.transposed, static_cast<int>(m.leading),
                                  m.batch_stride};
  };
  cuda::QueueGemm(timeline.stream(), {.dtype = gemm.dtype,
                                      .batch = static_cast<int>(gemm.batch),
                                      .m = static_cast<int>(gemm.n),
                                      .n = static_cast<int>(gemm.m),
                                      .k = static_cast<int>(gemm.k),
                                      .a = matrix(gemm.b),
                                      .b = matrix(gemm.a),
                                      .c = matrix(gemm.c),
                                      .float_result = gemm.float_result,
                                      .workspace = workspace.ptr(),
                                      .workspace_bytes = workspace.size()});
}

}  // namespace paddle_lite::kernels::gpu
