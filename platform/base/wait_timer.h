#pragma once

#include <algorithm>
#include <chrono>

namespace paddle_lite {

// The length of a wait, less the time for which the process was suspended. Every timeout uses it,
// since a job that is stopped and resumed as a whole has no late rank.
//
// No system clock stands still for a stopped process. So the waiter reads the timer at least every
// kPollInterval, and a much longer gap between two readings counts as a short one.
class WaitTimer {
 public:
  static constexpr std::chrono::milliseconds kPollInterval{50};

  std::chrono::nanoseconds Elapsed() {
    const Clock::time_point now = Clock::now();
    elapsed_ += std::min<std::chrono::nanoseconds>(now - last_reading_, 2 * kPollInterval);
    last_reading_ = now;
    return elapsed_;
  }

  // Compares in milliseconds, so that no timeout overflows.
  bool Reached(std::chrono::milliseconds timeout) {
    return std::chrono::duration_cast<std::chrono::milliseconds>(Elapsed()) >= timeout;
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point last_reading_ = Clock::now();
  std::chrono::nanoseconds elapsed_{0};
};

}  // namespace paddle_lite
