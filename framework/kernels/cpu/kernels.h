// The CPU kernels. Each has finished when it returns, and uses threads for large work.
#pragma once

#include <cstdint>
#include <span>

#include "framework/kernels/partial_norm.h"
#include "framework/kernels/strided.h"

namespace paddle_lite::kernels::cpu {

// Source and destination do not overlap, and CanCast allows their dtypes.
void Copy(const CopyPlan& plan);

// Sets each element to the low bytes of `bits`. A wider element has zeros above them.
void Fill(const Elements& elements, std::uint64_t bits);

// One tensor of a long list. Unlike Elements, it is cheap to write and read beside a tiny tensor.
struct FlatTensor {
  void* data;
  std::int64_t numel;  // At least 1.
  DType dtype;
  const Elements* strided = nullptr;  // Unless the elements are adjacent.
};

// The norm of all the floating or complex `tensors`, with the same bits on any number of threads.
PartialNorm Norm(std::span<const FlatTensor> tensors, double p);

// Multiplies the tensors, which do not overlap: float64 and complex128 in double, and the rest in
// float.
void Scale(std::span<const FlatTensor> tensors, double factor);

}  // namespace paddle_lite::kernels::cpu
