#include "paddle_lite/python/autograd.h"

#include <algorithm>
#include <bit>
#include <map>
#include <vector>

#include "paddle_lite/python/gil.h"
#include "paddle_lite/python/pytorch.h"

namespace paddle_lite::python {
namespace {

constexpr const char* kPaddleIncrement = "_bump_inplace_version";

struct Watch {
  std::uintptr_t end;
  nb::object tensor;
};
using WatchesByBegin = std::multimap<std::uintptr_t, Watch>;

// By a power of two above the range's length, which bounds how far before a write it can begin.
std::map<std::size_t, WatchesByBegin>& Watches() {
  static constinit std::map<std::size_t, WatchesByBegin>* watches = nullptr;
  if (watches == nullptr) watches = new std::map<std::size_t, WatchesByBegin>;
  return *watches;
}

// One sweep by address looks at each watch once, however many of the ranges it meets.
void AppendWatchers(std::span<const ByteRange> unsorted, std::vector<nb::object>& tensors) {
  if (Watches().empty()) return;
  std::vector<ByteRange> ranges(unsorted.begin(), unsorted.end());
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  for (const auto& [longest, watches] : Watches()) {
    std::uintptr_t swept = 0;
    for (const ByteRange written : ranges) {
      if (written.begin == written.end) continue;
      const std::uintptr_t earliest = written.begin - std::min(written.begin, longest);
      auto at = watches.lower_bound(std::max(swept, earliest));
      for (; at != watches.end() && at->first < written.end; ++at) {
        if (at->second.end > written.begin) tensors.push_back(at->second.tensor);
      }
      swept = std::max(swept, written.end);
    }
  }
}

}  // namespace

bool HasVersion(nb::handle object) {
  return IsTorchTensor(object) || nb::hasattr(object, kPaddleIncrement);
}

std::shared_ptr<void> WatchWrites(ByteRange range, nb::handle tensor) {
  if (range.begin == range.end) return nullptr;
  WatchesByBegin* const watches = &Watches()[std::bit_ceil(range.end - range.begin)];
  const auto at = watches->emplace(range.begin, Watch{range.end, nb::borrow(tensor)});
  return {watches, [watches, at](void*) {
            // The tensor is dropped after it has left the map, since that may end other watches.
            ReleaseWithGil([&] { watches->extract(at); });
          }};
}

void ReportWrites(std::span<const ByteRange> ranges, std::span<const nb::object> tensors) {
  std::vector<nb::object> written(tensors.begin(), tensors.end());
  AppendWatchers(ranges, written);
  if (written.empty()) return;
  nb::list of_torch;
  for (const nb::object& tensor : written) {
    if (IsTorchTensor(tensor)) {
      of_torch.append(tensor);
    } else {
      tensor.attr(kPaddleIncrement)();
    }
  }
  if (of_torch.empty()) return;
  LoadedTorch().attr("autograd").attr("graph").attr("increment_version")(of_torch);
}

}  // namespace paddle_lite::python
