#pragma once

#include <string>

#include "framework/tensor/tensor.h"

namespace paddle_lite {

// What ToString shows after "Tensor(": the values as nested lists, or why they cannot be read.
std::string FormatValues(const Tensor& tensor);

}  // namespace paddle_lite
