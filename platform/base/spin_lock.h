#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace paddle_lite {

inline void CpuRelax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Waits longer at each call, and in the end sleeps, so that a preempted holder can run.
class Backoff {
 public:
  void Pause() {
    if (spins_ > kMostSpins) return std::this_thread::sleep_for(std::chrono::microseconds(20));
    for (int i = 0; i < spins_; ++i) CpuRelax();
    spins_ *= 2;
  }

 private:
  static constexpr int kMostSpins = 1024;
  // Handing a lock's data to another core costs many critical sections, so do it rarely.
  int spins_ = 64;
};

// For sections of some tens of nanoseconds that make no system call. It takes one atomic
// instruction where a mutex takes two.
class SpinLock {
 public:
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      LockContended();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void LockContended() {
    Backoff backoff;
    do {
      backoff.Pause();
    } while (held_.load(std::memory_order_relaxed) ||
             held_.exchange(true, std::memory_order_acquire));
  }

  std::atomic<bool> held_{false};
};

}  // namespace paddle_lite
