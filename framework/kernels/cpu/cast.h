#pragma once

#include <cstdint>

#include "platform/dtype.h"

namespace paddle_lite::kernels::cpu {

// Converts `count` adjacent elements on the calling thread. The two runs do not overlap.
using CastFunction = void (*)(void* dst, const void* src, std::int64_t count);

// The best one for this machine. The dtypes differ, and CanCast allows them.
CastFunction FindCast(DType to, DType from);

// The same with non-temporal stores, or null if the pair has none. Its destination starts on a
// cache line, and memory::StreamFence must follow.
CastFunction FindStreamingCast(DType to, DType from);

}  // namespace paddle_lite::kernels::cpu
