// The part of the Eigen tests that nvcc compiles.
#pragma once

#include <cstddef>

#include "paddle_lite/paddle_lite.h"

namespace paddle_lite::test {

// y = 2x + 1, through a temporary.
void Affine(const Tensor& x, const Tensor& y, const Stream& stream);

// From the manual.
void Relu(const Tensor& x, const Tensor& y, const Stream& stream);

struct Scratch {
  CUstream_st* stream;
  std::size_t used_while_held;
  std::size_t used_after;
  unsigned semaphore;
};

// Takes and frees `bytes` through the context's Eigen device, then reads its semaphore.
Scratch UseScratch(const CUDADeviceContext& context, std::size_t bytes);

}  // namespace paddle_lite::test
