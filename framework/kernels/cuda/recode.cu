#include <bit>
#include <limits>

#include "framework/kernels/cuda/launch.h"
#include "framework/kernels/cuda/recode.h"

namespace paddle_lite::kernels::gpu {
namespace {

// Without the 1, ptxas spills a register on Blackwell to fit more blocks.
template <typename Float, typename Key>
__global__ void __launch_bounds__(kThreads, 1)
    RecodeKernel(Key* data, std::int64_t count, Recoding recoding, Float divisor) {
  constexpr Key kGreatest = std::numeric_limits<Key>::max();
  constexpr Key kInfinity = std::bit_cast<Key>(std::numeric_limits<Float>::infinity());
  const std::int64_t step = std::int64_t{gridDim.x} * kThreads;
  for (std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x; i < count; i += step) {
    const Key bits = data[i];
    if (recoding == Recoding::kDivide) {
      data[i] = std::bit_cast<Key>(std::bit_cast<Float>(bits) / divisor);
    } else if (recoding != Recoding::kFromKeys && (bits & kGreatest) > kInfinity) {
      data[i] = recoding == Recoding::kToKeysNanLeast ? ~kGreatest : kGreatest;
    } else {
      data[i] = bits < 0 ? bits ^ kGreatest : bits;  // Its own inverse.
    }
  }
}

}  // namespace

void Recode(void* data, std::int64_t count, DType dtype, Recoding recoding, int divisor,
            const Stream& stream) {
  const unsigned blocks = GridSize((count + kThreads - 1) / kThreads, stream);
  if (dtype == DType::kFloat32) {
    Launch(RecodeKernel<float, std::int32_t>, blocks, stream, static_cast<std::int32_t*>(data),
           count, recoding, static_cast<float>(divisor));
  } else {
    Launch(RecodeKernel<double, std::int64_t>, blocks, stream, static_cast<std::int64_t*>(data),
           count, recoding, static_cast<double>(divisor));
  }
}

}  // namespace paddle_lite::kernels::gpu
