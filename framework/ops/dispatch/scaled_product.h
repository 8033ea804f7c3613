// Products of float8 matrices, and sums of products. But for the first two checks, the arguments
// are known to be good.
#pragma once

#include <optional>
#include <string_view>

#include "framework/tensor/tensor.h"

namespace paddle_lite {

// Those that a GEMM takes and gives, and those that it takes once they are Widened.
constexpr bool IsGemmDType(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}
constexpr bool IsScaledDType(DType dtype) {
  return dtype == DType::kFloat8E4M3 || dtype == DType::kFloat8E5M2;
}

// A side of a product. A float8 one has a float32 scale: [..., m, 1] on the left, and [1, n] on the
// right.
struct ScaledMatrix {
  Tensor values;
  std::optional<Tensor> scale = std::nullopt;
};

// Throws unless `tensor` can be read, and is where `a` is. `what` starts the sentence.
void CheckMatmulTensor(const Tensor& tensor, std::string_view what, const Tensor& a);

// `scale` with the dims `full`, even if it is one number. Throws unless it suits that.
Tensor FullScale(const Tensor& scale, const Shape& full, std::string_view what, const Tensor& a,
                 const Stream& stream);

// Float8 values as bfloat16, which holds them exactly. Any other factor stays as it is.
ScaledMatrix Widened(const ScaledMatrix& factor, const Stream& stream);

// out = a b + addend, rounded once. The factors are widened. `addend` is contiguous and float32,
// and may be `out`.
void Multiply(const Tensor& out, const ScaledMatrix& a, const ScaledMatrix& b, const Stream& stream,
              const std::optional<Tensor>& addend = std::nullopt);

// out = (terms[0] + terms[1] + ...) / divisor. `terms` is contiguous, and [count, out.numel()].
void Sum(const Tensor& out, const Tensor& terms, int divisor, const Stream& stream);

}  // namespace paddle_lite
