#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <utility>

namespace paddle_lite::memory {

// How long a host pool's memory has to stay idle before it goes back. A job that comes back for it
// is in a slow loop, so the wait then grows to outlast that loop.
class IdleClock {
 public:
  using Time = std::chrono::steady_clock::time_point;
  static constexpr std::chrono::seconds kTick{2};

  // Whether a wait has ended, which starts the next.
  bool Tick(Time now) {
    if (now < wait_ends_) return false;
    wait_ends_ = now + wait_;
    return true;
  }

  // The pool's reserved bytes have fallen from `before` to `after`.
  void NoteReturn(Time now, std::size_t before, std::size_t after) {
    // The job has not come back for the last ones.
    if (returned_) wait_ = std::max<Time::duration>(kTick, wait_ / 2);
    returned_ = now;
    regrown_at_ = after + (before - after) / 2;
  }
  void NoteGrowth(Time now, std::size_t reserved) {
    if (!returned_ || reserved < regrown_at_) return;
    const Time::duration gone = now - *std::exchange(returned_, std::nullopt);
    // It was idle for up to two waits before it went.
    wait_ = gone > kLongestWait ? kTick : std::min(kLongestWait, 2 * wait_ + gone);
    wait_ends_ = now + wait_;
  }

 private:
  static constexpr Time::duration kLongestWait = std::chrono::minutes(5);

  Time::duration wait_ = kTick;
  Time wait_ends_;
  std::optional<Time> returned_;
  std::size_t regrown_at_ = 0;
};

}  // namespace paddle_lite::memory
