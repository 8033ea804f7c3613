#pragma once

#include <atomic>
#include <chrono>

#include "platform/base/function_ref.h"

namespace paddle_lite {

// Waits until `is_over`, which says that another thread's capture no longer stands in the way.
// Throws kPreconditionNotMet after so long that the capture may be waiting for this thread.
void WaitOutCapture(FunctionRef<bool()> is_over);

// Keeps other threads' work on a stream apart from a capture of it, which would swallow that work.
class CaptureGate {
 public:
  // No capture begins while this lives. It must end on the thread that made it.
  class Pass {
   public:
    Pass() = default;
    ~Pass();
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

    // False during a capture, and while one waits to begin.
    bool TryEnter(CaptureGate& gate);

   private:
    CaptureGate* gate_ = nullptr;
  };

  // Waits for the passes to end, and lets no more through while it lives.
  class Closed {
   public:
    explicit Closed(CaptureGate& gate);
    ~Closed() { gate_.passes_ = 0; }
    Closed(const Closed&) = delete;
    Closed& operator=(const Closed&) = delete;

   private:
    CaptureGate& gate_;
  };

 private:
  static constexpr int kClosed = -1;

  std::atomic<int> passes_{0};
  std::atomic<int> closing_{0};
};

// Between two looks at what another thread does.
inline constexpr std::chrono::microseconds kCapturePause(100);

}  // namespace paddle_lite
