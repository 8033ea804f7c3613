#pragma once

#include <algorithm>
#include <chrono>

namespace paddle_lite::memory {

// How long a host pool's memory has to stay idle before it goes back. A job that comes back for it
// is in a slow loop, so the wait then grows to outlast that loop.
class IdleClock {
 public:
  static constexpr std::chrono::seconds kTick{2};

  // Whether a wait has just ended.
  bool Tick() {
    if (since_return_ >= 0 && ++since_return_ > kLongestWait) since_return_ = -1;
    if (++waited_ < wait_) return false;
    waited_ = 0;
    return true;
  }

  void NoteReturn() { since_return_ = 0; }
  void NoteGrowth() {
    if (since_return_ < 0) return;
    // It was idle for up to two waits before it went.
    wait_ = std::min(kLongestWait, 2 * (2 * wait_ + since_return_));
    waited_ = 0;
    since_return_ = -1;
  }

 private:
  static constexpr int kLongestWait = std::chrono::minutes(5) / kTick;

  // In ticks.
  int wait_ = 1;
  int waited_ = 0;
  int since_return_ = -1;
};

}  // namespace paddle_lite::memory
