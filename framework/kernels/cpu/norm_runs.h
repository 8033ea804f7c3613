// The vector loops of the norm and of clipping, over adjacent floating or complex elements.
#pragma once

#include <cstdint>

#include "framework/kernels/partial_norm.h"
#include "platform/dtype.h"

namespace paddle_lite::kernels::cpu {

PartialNorm NormOfRun(const void* data, DType dtype, std::int64_t count, double p);

void ScaleRun(void* data, DType dtype, std::int64_t count, double factor);

}  // namespace paddle_lite::kernels::cpu
