#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>

#include "framework/tensor/tensor.h"

namespace paddle_lite {

// The positions, in order, of some two tensors for which Overlap holds. All have memory. It takes
// about n log n steps for n views that cut a tensor into rows, columns or tiles.
std::optional<std::pair<std::size_t, std::size_t>> FindOverlap(
    std::span<const Tensor* const> tensors);

}  // namespace paddle_lite
