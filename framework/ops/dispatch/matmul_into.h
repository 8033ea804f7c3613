#pragma once

#include "framework/tensor/tensor.h"

namespace paddle_lite {

// Matmul for arguments that are known to be good. `out` may also be float32 when the inputs are
// not, and then gets the sums unrounded.
void MatmulInto(const Tensor& out, const Tensor& a, const Tensor& b, const Stream& stream);

}  // namespace paddle_lite
