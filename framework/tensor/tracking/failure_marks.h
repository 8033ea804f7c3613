// Which bytes of a storage come from queued work that has failed, or still may.
//
// A collective or a copy by index marks its output with its WorkOutcome, and RunOnStream passes
// marks on from what work reads to what it writes. A mark ends when its work is known to have
// succeeded, or when its bytes are overwritten. It goes by offset, so it stays with a storage that
// is offloaded.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "platform/internal.h"

namespace paddle_lite {

// A view's bytes, from the start of its storage.
struct ViewBytes {
  // Whether it is known to have every byte of `other`.
  bool Covers(ViewBytes other) const {
    if (gaps == 0) return range.Covers(other.range);
    return gaps == other.gaps && range.begin == other.range.begin && range.end == other.range.end;
  }

  ByteRange range;
  // 0 if it has every byte of the range. Otherwise a hash of its layout, and a mark of it stands
  // for the whole range until that, or the same view, is overwritten.
  std::uint32_t gaps = 0;
};

// Thread-safe.
class FailureMarks {
 public:
  FailureMarks() = default;
  FailureMarks(const FailureMarks&) = delete;
  FailureMarks& operator=(const FailureMarks&) = delete;
  ~FailureMarks() {
    if (state_.load(std::memory_order_relaxed) != nullptr) Destroy();
  }

  // False for most storages, which then need none of the calls below but Add.
  bool ever_marked() const { return state_.load(std::memory_order_acquire) != nullptr; }

  // Adds the outcomes that those bytes depend on to `outcomes`.
  void Collect(ViewBytes bytes, std::vector<WorkOutcome>& outcomes);
  void Add(ViewBytes bytes, std::span<const WorkOutcome> outcomes);
  // Ends the marks on those bytes, or only the marks of failures that the application has heard of.
  void Remove(ViewBytes bytes, bool only_reported = false);

 private:
  struct State;
  void Destroy() noexcept;

  std::atomic<State*> state_ = nullptr;
};

}  // namespace paddle_lite
