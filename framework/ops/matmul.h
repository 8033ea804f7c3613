#pragma once

#include <optional>

#include "../../platform/export.h"
#include "../../platform/stream.h"
#include "../tensor/tensor.h"

namespace paddle_lite {

struct MatmulOptions {
  // Overwritten with the result, whose dims, dtype and place it has. It may have any strides, and
  // may overlap an input.
  std::optional<Tensor> out = std::nullopt;
  // By default that of the place's context.
  std::optional<Stream> stream = std::nullopt;
};

// The product of `a`, [..., m, k], and `b`, [..., k, n], as [..., m, n]: `out` if given, else a new
// contiguous tensor. The leading dimensions broadcast. Both are on the CPU or on one device, and
// both are float32, float16 or bfloat16. Sums are kept in float32.
PADDLE_LITE_API Tensor Matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options = {});

}  // namespace paddle_lite
