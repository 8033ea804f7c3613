#ifndef PADDLE_LITE_TESTS_CUDA_SIM_PTX_MULTIMEM_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_PTX_MULTIMEM_H_

#include <bit>
#include <cstdint>
#include <vector>

#include "tests/cuda_sim/ptx/float_format.h"
#include "tests/cuda_sim/ptx/program.h"

namespace cuda_sim::ptx {

// What multimem.ld_reduce gives for the devices' words, which it adds in their order.
inline std::uint32_t SumOfWords(const std::vector<std::uint32_t>& words, SumType type) {
  if (type == SumType::kF32) {
    float sum = -0.0F;
    for (const std::uint32_t word : words) sum += std::bit_cast<float>(word);
    return std::bit_cast<std::uint32_t>(sum);
  }
  const FloatFormat& format = type == SumType::kF16x2 ? kF16 : kBf16;
  std::uint32_t pair = 0;
  for (const int shift : {0, 16}) {
    float sum = -0.0F;
    for (const std::uint32_t word : words) sum += format.Decode(word >> shift & 0xFFFF);
    pair |= format.Encode(sum) << shift;
  }
  return pair;
}

}  // namespace cuda_sim::ptx

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_PTX_MULTIMEM_H_
