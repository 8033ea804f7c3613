#pragma once

#include <atomic>
#include <memory>

namespace paddle_lite {

// An object made at first use and never destroyed. Racing threads may each make one; one is kept.
// Unlike a function-local static, it has no lock. See Note [Fork].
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
