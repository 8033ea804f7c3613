// The arithmetic of the fused matmuls, on one rank. The arguments are known to be good.
#pragma once

#include <cstdint>
#include <optional>

#include "framework/tensor/tensor.h"

namespace paddle_lite::distributed {

// A side of a product. A float8 one has a float32 scale: [..., m, 1] on the left, and [1, n] on the
// right.
struct ScaledMatrix {
  Tensor values;
  std::optional<Tensor> scale = std::nullopt;
};

// Part `index` of `count` equal ones along `dim`.
Tensor Part(const Tensor& tensor, int index, int count, int dim);

// `dims` with one of them replaced.
Shape With(Shape dims, int dim, std::int64_t length);

// Float8 values as bfloat16, which holds them exactly. Any other factor stays as it is.
ScaledMatrix Widened(const ScaledMatrix& factor, const Stream& stream);

// out = a b + addend, rounded once. The factors are widened. `addend` is contiguous and float32,
// and may be `out`.
void Multiply(const Tensor& out, const ScaledMatrix& a, const ScaledMatrix& b, const Stream& stream,
              const std::optional<Tensor>& addend = std::nullopt);

// out = (terms[0] + terms[1] + ...) / divisor. `terms` is contiguous, and [count, out.numel()].
void Sum(const Tensor& out, const Tensor& terms, int divisor, const Stream& stream);

}  // namespace paddle_lite::distributed
