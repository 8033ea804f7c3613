#pragma once

#include <chrono>
#include <csignal>
#include <ctime>
#include <thread>

#include "tests/support/support.h"

namespace paddle_lite::test {

// Suspend stops a process for longer than this.
inline constexpr std::chrono::milliseconds kShortTimeout{1000};

// Stops this process with all its threads, once those have had a moment to begin their waits. The
// kernel resumes it.
inline void Suspend() {
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  sigevent event = {};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGCONT;
  timer_t timer = {};
  ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
  // It repeats, in case the first comes before the stop.
  const itimerspec schedule = {.it_interval = {1, 0}, .it_value = {1, 100'000'000}};
  ASSERT_EQ(timer_settime(timer, 0, &schedule, nullptr), 0);
  raise(SIGSTOP);
  timer_delete(timer);
  // Long enough for a wait that counted the suspension to notice its timeout.
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

}  // namespace paddle_lite::test
