// A box is a sum of orthants, one from each of its corners, with alternating signs. So boxes fill a
// tensor exactly if all their corners cancel but the first, and that needs no search among pairs.
#include "framework/io/state/coverage.h"

#include <algorithm>
#include <cstdint>

#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

struct Corner {
  Shape at;
  int sign;
};

// Leaves out those on the tensor's far sides, whose orthants hold no element.
void AppendCorners(const TensorBox& box, const Shape& whole, std::vector<Corner>& corners) {
  const std::size_t first = corners.size();
  corners.push_back({box.offsets, 1});
  int split_dims = 0;
  for (int dim = 0; dim < whole.size(); ++dim) {
    const std::int64_t end = box.offsets[dim] + box.dims[dim];
    if (end == whole[dim]) continue;
    if (++split_dims > kMostSplitDims) {
      Fail(ErrorCode::kOutOfRange, "is split along more than ", kMostSplitDims, " dimensions.");
    }
    for (std::size_t i = first, last = corners.size(); i < last; ++i) {
      Corner opposite = {corners[i].at, -corners[i].sign};
      opposite.at[dim] = end;
      corners.push_back(opposite);
    }
  }
}

bool HasElement(const TensorBox& box, const Shape& element) {
  for (int dim = 0; dim < element.size(); ++dim) {
    const std::int64_t index = element[dim] - box.offsets[dim];
    if (index < 0 || index >= box.dims[dim]) return false;
  }
  return true;
}

}  // namespace

bool TensorBox::empty() const { return std::ranges::count(dims, 0) > 0; }

bool TensorBox::IsWithin(const Shape& whole) const {
  if (offsets.size() != whole.size() || dims.size() != whole.size()) return false;
  for (int dim = 0; dim < whole.size(); ++dim) {
    if (offsets[dim] < 0 || offsets[dim] > whole[dim] - dims[dim]) return false;
  }
  return true;
}

std::optional<CoverageFault> FindCoverageFault(const Shape& dims,
                                               std::span<const TensorBox> boxes) {
  if (std::ranges::count(dims, 0) > 0) return std::nullopt;
  std::vector<Corner> corners = {{std::vector<std::int64_t>(dims.size(), 0), -1}};
  for (const TensorBox& box : boxes) {
    if (!box.empty()) AppendCorners(box, dims, corners);
  }
  std::ranges::sort(corners, [](const Corner& a, const Corner& b) {
    return std::ranges::lexicographical_compare(a.at, b.at);
  });
  std::int64_t sum = 0;
  for (std::size_t i = 0; i < corners.size(); ++i) {
    sum += corners[i].sign;
    const bool is_last_there = i + 1 == corners.size() || corners[i + 1].at != corners[i].at;
    if (!is_last_there || sum == 0) continue;
    CoverageFault fault = {corners[i].at};
    for (std::size_t box = 0; box < boxes.size(); ++box) {
      if (HasElement(boxes[box], fault.element)) fault.boxes.push_back(box);
    }
    return fault;
  }
  return std::nullopt;
}

}  // namespace paddle_lite::io
