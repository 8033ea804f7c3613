#pragma once

#include "framework/io/checkpoint/checkpoint.h"

namespace paddle_lite::io {

// Sets StoredTensor::quantised on each float8 or integer tensor that has scales, and on those.
// The scales of "a.weight" are the other tensors "a.X" where X has "scale" in it, and all tensors
// "a.weight.X". X has no dot. Float4 and e8m0 tensors always count.
void MarkQuantised(Checkpoint& checkpoint);

}  // namespace paddle_lite::io
