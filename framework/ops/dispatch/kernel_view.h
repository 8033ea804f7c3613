// Tensors as the kernels see them.
#pragma once

#include <span>

#include "framework/kernels/internal.h"
#include "framework/tensor/internal.h"

namespace paddle_lite {

static_assert(Shape::kMaxRank == kernels::kMaxDims);

inline std::span<const std::int64_t> AsSpan(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

inline kernels::View ViewOf(const Tensor& tensor, const Operand& operand) {
  return {operand.data, tensor.dtype(), AsSpan(tensor.strides())};
}

// The tensor has at least one element.
inline kernels::Elements ElementsOf(const Tensor& tensor, const Operand& operand) {
  return kernels::PlanElements(AsSpan(tensor.dims()), ViewOf(tensor, operand));
}

}  // namespace paddle_lite
