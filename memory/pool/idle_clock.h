#pragma once

#include <algorithm>
#include <chrono>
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

  void NoteReturn(Time now) { returned_ = now; }
  void NoteGrowth(Time now) {
    const std::optional<Time> returned = std::exchange(returned_, std::nullopt);
    if (!returned || now - *returned > kLongestWait) return;
    // It was idle for up to two waits before it went.
    wait_ = std::min(kLongestWait, 2 * wait_ + (now - *returned));
    wait_ends_ = now + wait_;
  }

 private:
  static constexpr Time::duration kLongestWait = std::chrono::minutes(5);

  Time::duration wait_ = kTick;
  Time wait_ends_;
  std::optional<Time> returned_;
};

}  // namespace paddle_lite::memory
