// Ranges on a profiler's timeline, in the NVTX domain "paddle_lite".
#pragma once

#include <atomic>
#include <string>

#include "platform/base/text.h"

namespace paddle_lite::nvtx {

// Cleared by the first Push that finds no profiler, and from the start in a build without CUDA.
extern constinit std::atomic<bool> may_be_profiled;

// Returns whether a range began.
bool Push(const std::string& name);
void Pop() noexcept;

// Marks the calling thread until the end of the scope. Its name, StrCat(parts...), is put together
// only under a profiler.
class Range {
 public:
  template <typename... Parts>
  explicit Range(Parts... parts)
      : open_(may_be_profiled.load(std::memory_order_relaxed) && Begin(parts...)) {}
  ~Range() {
    if (open_) [[unlikely]] {
      Pop();
    }
  }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

 private:
  template <typename... Parts>
  [[gnu::cold, gnu::noinline]] static bool Begin(Parts... parts) {
    return Push(StrCat(parts...));
  }

  const bool open_;
};

}  // namespace paddle_lite::nvtx
