#pragma once

#include "framework/kernels/cpu/cast.h"

namespace paddle_lite::kernels::cpu {

// A plain loop over Convert, for any pair that CanCast allows.
CastFunction FindScalarCast(DType to, DType from);

}  // namespace paddle_lite::kernels::cpu
