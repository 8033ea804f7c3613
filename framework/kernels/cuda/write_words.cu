#include <algorithm>
#include <iterator>

#include "framework/kernels/cuda/device.cuh"
#include "framework/kernels/cuda/kernels.h"
#include "framework/kernels/cuda/launch.h"

namespace paddle_lite::kernels::gpu {
namespace {

// Nearly all that a kernel's parameters may take.
struct Words {
  std::uint64_t values[504];
};

__global__ void __launch_bounds__(kThreads)
    WriteWordsKernel(std::uint64_t* dst, const __grid_constant__ Words words, unsigned count) {
  for (unsigned i = threadIdx.x; i < count; i += kThreads) dst[i] = words.values[i];
}

}  // namespace

void WriteWords(std::uint64_t* dst, std::span<const std::uint64_t> values, const Stream& stream) {
  Words words = {};
  while (!values.empty()) {
    const std::size_t count = std::min(values.size(), std::size(words.values));
    std::ranges::copy(values.first(count), words.values);
    Launch(WriteWordsKernel, 1, stream, dst, words, static_cast<unsigned>(count));
    dst += count;
    values = values.subspan(count);
  }
}

}  // namespace paddle_lite::kernels::gpu
