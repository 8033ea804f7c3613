#pragma once

#include <nanobind/nanobind.h>

#include "framework/tensor/tensor.h"

namespace paddle_lite::python {

// The methods that give views. Those with PyTorch's names take its order of arguments.
void BindViews(nanobind::class_<Tensor>& tensor);

}  // namespace paddle_lite::python
