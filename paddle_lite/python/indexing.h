#pragma once

#include <nanobind/nanobind.h>

#include "framework/tensor/tensor.h"

namespace paddle_lite::python {

// The view tensor[index], by NumPy's rules for ints, slices with a positive step, None and `...`.
Tensor Index(const Tensor& tensor, nanobind::handle index);

}  // namespace paddle_lite::python
