// Process-wide state that survives fork.
//
// Note [Fork]: a child has only the forking thread, so a lock that another thread held would stay
// held for good. Hence process-wide state is constinit or Lazy, never a function-local static,
// whose guard is such a lock, and is protected by the mutexes below, which fork takes first.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

namespace paddle_lite {

// kConfig covers setting flags and making pools. The pools' own locks nest between the two.
enum class ProcessLock { kConfig, kLeaf };

std::mutex& ProcessMutex(ProcessLock lock);

// The pools' part in a fork. The hooks are set, and run, with kConfig held.
struct ForkHooks {
  void (*before)();
  void (*after)(bool in_child);
};
void SetForkHooks(const ForkHooks* hooks);

// The number of forks between the program's start and this process.
int ForkDepth();

// An object made at first use and never destroyed. Racing threads may each make one; one is kept.
template <typename T>
class Lazy {
 public:
  template <typename Make>
  T& Get(Make make) {
    T* current = value_.load(std::memory_order_acquire);
    if (current != nullptr) return *current;
    std::unique_ptr<T> made(make());
    return value_.compare_exchange_strong(current, made.get()) ? *made.release() : *current;
  }

 private:
  std::atomic<T*> value_{nullptr};
};

}  // namespace paddle_lite
