#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

namespace paddle_lite::distributed {

// Keeps a group to one collective call at a time. Only run_collective.cc uses it.
class CallLock {
 public:
  // It is recursive, since calls are built from others.
  std::unique_lock<std::recursive_mutex> Lock() { return std::unique_lock(mutex_); }

  enum class Entry : std::uint8_t { kOutermost, kNested, kBesideAnotherThread };

  // Notes that this thread begins a collective, without waiting. Leave follows kOutermost.
  Entry Enter() {
    const std::thread::id self = std::this_thread::get_id();
    std::thread::id other;
    if (caller_.compare_exchange_strong(other, self)) return Entry::kOutermost;
    return other == self ? Entry::kNested : Entry::kBesideAnotherThread;
  }
  void Leave() { caller_.store(std::thread::id(), std::memory_order_release); }

  // Of the exception on its way out, under the lock. See Note [Failing together].
  bool all_ranks_throw() const { return all_ranks_throw_; }
  void set_all_ranks_throw(bool all) { all_ranks_throw_ = all; }

 private:
  std::recursive_mutex mutex_;
  std::atomic<std::thread::id> caller_;
  bool all_ranks_throw_ = false;
};

}  // namespace paddle_lite::distributed
