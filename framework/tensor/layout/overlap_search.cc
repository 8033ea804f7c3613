// Views whose bytes lie in separate ranges cannot overlap. Nor can views whose addresses leave
// separate ranges of remainders by some period, as a matrix's columns do by the size of a row. The
// search splits the views by either rule for as long as it can, and compares the pairs that remain.
#include "framework/tensor/layout/overlap_search.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <set>
#include <vector>

#include "framework/tensor/layout/overlap.h"
#include "framework/tensor/storage/tensor_access.h"
#include "framework/tensor/tracking/operand.h"

namespace paddle_lite {
namespace {

// Addresses are their own remainders by it.
constexpr std::size_t kNoPeriod = std::numeric_limits<std::size_t>::max();
// Views of one tensor have a stride or two for each of its dimensions.
constexpr std::size_t kMostPeriods = 16;

struct View {
  const Tensor* tensor;
  std::size_t position;
  std::uintptr_t lowest;
  // Covers its bytes' remainders by the latest period. The end may be past it, and wraps around.
  ByteRange remainders = {};
};

// In bytes. It is 0 for a dimension of one element.
std::size_t StepOf(const Tensor& tensor, int dim) {
  return tensor.dims()[dim] > 1 ? std::abs(tensor.strides()[dim]) * SizeOf(tensor.dtype()) : 0;
}

void SortByRemainder(std::span<View> views, std::size_t period) {
  for (View& view : views) {
    const Tensor& tensor = *view.tensor;
    std::size_t length = SizeOf(tensor.dtype());
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      length += StepOf(tensor, dim) % period * (tensor.dims()[dim] - 1);
    }
    const std::uintptr_t begin = view.lowest % period;
    view.remainders = {begin, begin + length};
  }
  std::ranges::sort(views, {}, [](const View& view) { return view.remainders.begin; });
}

// If the period separates the views, appends each part that has several and returns true.
bool Split(std::span<View> views, std::size_t period, std::vector<std::span<View>>& parts) {
  SortByRemainder(views, period);
  std::uintptr_t reach = 0;  // It starts where the views that wrap around end.
  for (const View& view : views) {
    if (view.remainders.end > period) reach = std::max(reach, view.remainders.end - period);
  }
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i].remainders.begin >= reach) starts.push_back(i);
    reach = std::max(reach, views[i].remainders.end);
  }
  if (starts.size() < 2) return false;

  // The views before the first start belong to the last part.
  const std::size_t first = starts.front();
  std::ranges::rotate(views, views.begin() + static_cast<std::ptrdiff_t>(first));
  starts.push_back(first + views.size());
  for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
    const std::size_t count = starts[i + 1] - starts[i];
    if (count > 1) parts.push_back(views.subspan(starts[i] - first, count));
  }
  return true;
}

// The shortest steps that leave gaps between elements.
std::set<std::size_t> PeriodsOf(std::span<const View> views) {
  std::set<std::size_t> periods;
  for (const View& view : views) {
    for (int dim = 0; dim < view.tensor->rank(); ++dim) {
      const std::size_t step = StepOf(*view.tensor, dim);
      if (step > SizeOf(view.tensor->dtype())) periods.insert(step);
      if (periods.size() > kMostPeriods) periods.erase(std::prev(periods.end()));
    }
  }
  return periods;
}

bool SplitSomehow(std::span<View> views, std::vector<std::span<View>>& parts) {
  if (Split(views, kNoPeriod, parts)) return true;
  return std::ranges::any_of(PeriodsOf(views),
                             [&](std::size_t period) { return Split(views, period, parts); });
}

std::optional<std::pair<std::size_t, std::size_t>> ComparePairs(std::span<View> views) {
  SortByRemainder(views, kNoPeriod);
  for (auto a = views.begin(); a != views.end(); ++a) {
    for (auto b = a + 1; b != views.end() && b->remainders.begin < a->remainders.end; ++b) {
      if (Overlap(*a->tensor, *b->tensor)) return std::minmax(a->position, b->position);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::pair<std::size_t, std::size_t>> FindOverlap(
    std::span<const Tensor* const> tensors) {
  std::vector<View> views;
  views.reserve(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i]->numel() == 0) continue;
    views.push_back({tensors[i], i, Operand::Read(*tensors[i]).access().range.begin});
  }
  std::vector<std::span<View>> parts = {views};
  while (!parts.empty()) {
    const std::span<View> part = parts.back();
    parts.pop_back();
    if (SplitSomehow(part, parts)) continue;
    if (const auto pair = ComparePairs(part)) return pair;
  }
  return std::nullopt;
}

}  // namespace paddle_lite
