#pragma once

#include <optional>

#include "../../platform/export.h"
#include "../../platform/stream.h"
#include "../tensor/tensor.h"

namespace paddle_lite {

struct MatmulOptions {
  // Overwritten with the result, whose dims and place it has. It may have any strides, and may
  // overlap an input.
  std::optional<Tensor> out = std::nullopt;
  // By default that of the place's context.
  std::optional<Stream> stream = std::nullopt;
  // The result's: that of the inputs or float32, and for float8 also float16 or bfloat16. By
  // default it is that of `out`, else that of the inputs, and float32 for float8.
  std::optional<DType> dtype = std::nullopt;
  // For float8: what `a` is multiplied by. One float32, or [..., m, 1] for each row.
  std::optional<Tensor> a_scale = std::nullopt;
  // Likewise for `b`: one float32, or [1, n] for each column.
  std::optional<Tensor> b_scale = std::nullopt;
};

// The product of `a`, [..., m, k], and `b`, [..., k, n], as [..., m, n]: `out` if given, else a new
// contiguous tensor. The leading dimensions broadcast. Both are on the CPU or on one device. They
// share one of float32, float16 and bfloat16, or both are float8, e4m3fn or e5m2, and have scales.
// Sums are kept in float32.
PADDLE_LITE_API Tensor Matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options = {});

}  // namespace paddle_lite
