#include "platform/streams/capture_gate.h"

#include <thread>

#include "platform/base/fail.h"

namespace paddle_lite {
namespace {

// A capture takes milliseconds.
constexpr std::chrono::seconds kLongestCapture(10);

constinit thread_local int this_thread_passes = 0;

}  // namespace

void WaitOutCapture(FunctionRef<bool()> is_over) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestCapture;
  while (!is_over()) {
    if (std::chrono::steady_clock::now() > deadline) {
      Fail(ErrorCode::kPreconditionNotMet, "This call has waited ", kLongestCapture.count(),
           " s for another thread to leave Graph::Capture. Try again once it has.");
    }
    std::this_thread::sleep_for(kCapturePause);
  }
}

CaptureGate::Pass::~Pass() {
  if (gate_ == nullptr) return;
  --gate_->passes_;
  --this_thread_passes;
}

bool CaptureGate::Pass::TryEnter(CaptureGate& gate) {
  // A thread that has a pass does not give way, since the capture may be waiting for that pass.
  if (gate.closing_ > 0 && this_thread_passes == 0) return false;
  int passes = gate.passes_;
  while (passes != kClosed && !gate.passes_.compare_exchange_weak(passes, passes + 1)) {
  }
  if (passes == kClosed) return false;
  gate_ = &gate;
  ++this_thread_passes;
  return true;
}

CaptureGate::Closed::Closed(CaptureGate& gate) : gate_(gate) {
  if (this_thread_passes > 0) {
    Fail(ErrorCode::kPreconditionNotMet,
         "A callback cannot capture a graph while the call that it has interrupted is queueing "
         "work. Capture once that call has returned.");
  }
  ++gate.closing_;
  for (int none = 0; !gate.passes_.compare_exchange_strong(none, kClosed); none = 0) {
    std::this_thread::sleep_for(kCapturePause);
  }
  --gate.closing_;
}

}  // namespace paddle_lite
