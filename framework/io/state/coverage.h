// Whether boxes fill a tensor, each element once.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "framework/tensor/shape.h"

namespace paddle_lite::io {

// Each dimension that a box ends within doubles the work for it.
inline constexpr int kMostSplitDims = 4;

struct TensorBox {
  Shape offsets = {};
  Shape dims = {};

  bool empty() const;
  // Whether it has the rank of a tensor of `whole`, and lies within that.
  bool IsWithin(const Shape& whole) const;
  friend bool operator==(const TensorBox&, const TensorBox&) = default;
};

// The first element that is not in exactly one box, and the indices of those that it is in.
struct CoverageFault {
  Shape element = {};
  std::vector<std::size_t> boxes = {};
};

// The boxes lie within `dims`. Past kMostSplitDims it throws a clause that starts with "is".
std::optional<CoverageFault> FindCoverageFault(const Shape& dims, std::span<const TensorBox> boxes);

}  // namespace paddle_lite::io
