#pragma once

#include <cstdint>
#include <span>

#include "platform/dtype.h"

namespace paddle_lite::kernels {

// How two values become one. The kernels do not know the collectives' ReduceOp.
enum class Fold : std::uint8_t { kSum, kAverage, kMin, kMax, kProduct, kAnd, kOr, kXor };

namespace cpu {

// Folds `count` adjacent elements of the sources, in their order, and stores the result in every
// destination, which may be one of the sources. Floats narrower than 32 bits accumulate in float32,
// a NaN wins a minimum or a maximum, integers wrap, and for bool a sum is "any". An average needs a
// floating dtype, and a bitwise fold any other. It runs on the calling thread.
void Reduce(std::span<void* const> destinations, std::span<const void* const> sources,
            std::int64_t count, DType dtype, Fold fold);

}  // namespace cpu
}  // namespace paddle_lite::kernels
