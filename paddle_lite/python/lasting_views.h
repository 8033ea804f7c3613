// What from_dlpack makes of a framework's tensor. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include "framework/tensor/tensor.h"

namespace paddle_lite::python {

// `view`, which is newly imported from `theirs`. As long as the result or a view of it lives,
// writes raise the version of `theirs`, and RefuseFreed checks that it still has the memory.
Tensor KeepTrackOf(const Tensor& view, nanobind::handle theirs);

// PyTorch frees a storage's memory when it resizes or shares it, whoever still has a view.
void RefuseFreed(const Tensor& tensor);

}  // namespace paddle_lite::python
