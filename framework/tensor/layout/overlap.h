// Whether views share bytes. Where a layout is too tangled to tell, the answer is yes.
#pragma once

#include <string_view>

#include "framework/tensor/tensor.h"

namespace paddle_lite {

// Whether two of the tensor's elements are the same memory, as after a broadcast.
bool OverlapsItself(const Tensor& tensor);

// Throws if they are, for a tensor that is to be written. `what` starts the sentence.
void RefuseSelfOverlap(const Tensor& tensor, std::string_view what);

// Whether an element of one has a byte in common with an element of the other. Two sets of columns
// of one matrix have none. Both have memory.
bool Overlap(const Tensor& a, const Tensor& b);

}  // namespace paddle_lite
