#include "platform/streams/capture.h"

#include <atomic>
#include <thread>

#include "platform/base/fail.h"
#include "platform/streams/stream_access.h"

namespace paddle_lite {
namespace {

// Each side counts itself before it looks at the other, so at least one of them sees both.
constinit std::atomic<int> captures{0};
constinit std::atomic<int> device_waits{0};

class Counted {
 public:
  explicit Counted(std::atomic<int>& count) : count_(count) { ++count_; }
  ~Counted() { --count_; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

 private:
  std::atomic<int>& count_;
};

[[noreturn]] void FailAsBroken(Place place) {
  Fail(ErrorCode::kPreconditionNotMet, "The capture on ", place,
       " failed, because the function made a CUDA call that cannot be captured, such as cudaMalloc "
       "or a wait. Make that call before Graph::Capture.");
}

// Calls `queue` as the thread that captures.
void QueueInCapture(const Stream& stream, FunctionRef<void()> queue) {
  const cuda::StreamRef ref = TimelineOf(stream)->stream();
  this_thread_captures = &stream;
  try {
    queue();
  } catch (const Error& error) {
    // Once the capture is broken, each call of ours fails with an error that does not say why.
    if (error.code() != ErrorCode::kExternal || !cuda::IsCaptureBroken(ref)) throw;
  }
  if (cuda::IsCaptureBroken(ref)) FailAsBroken(stream.place());
  this_thread_captures = nullptr;
}

}  // namespace

__thread const Stream* this_thread_captures = nullptr;

void ExecutableGraph::Launch(cuda::StreamRef stream) {
  const std::lock_guard lock(mutex_);
  cuda::LaunchGraph(graph_, stream);
}

std::unique_ptr<ExecutableGraph> CaptureGraph(const Stream& stream, FunctionRef<void()> queue) {
  cuda::RequireDevice(stream.place().device());
  Timeline& timeline = *TimelineOf(stream);
  // In this order, since a thread that has a pass may be waiting for the whole device.
  const CaptureGate::Closed closed(timeline.capture_gate());
  const Counted capture(captures);
  while (device_waits > 0) std::this_thread::sleep_for(kCapturePause);
  timeline.BeginCapture();
  try {
    QueueInCapture(stream, queue);
  } catch (...) {
    this_thread_captures = nullptr;
    timeline.AbandonCapture();
    throw;
  }
  const cuda::GraphRef graph = timeline.EndCapture();
  try {
    return std::make_unique<ExecutableGraph>(graph);
  } catch (...) {
    cuda::DestroyGraph(graph);
    throw;
  }
}

bool TryBetweenCaptures(FunctionRef<void()> wait) {
  const Counted waiting(device_waits);
  // A forked child has none of its parent's captures.
  if (captures > 0 && !cuda::LostToFork()) return false;
  wait();
  return true;
}

void BetweenCaptures(FunctionRef<void()> wait) {
  RefuseWhileCapturing("A wait for the whole device");
  WaitOutCapture([&] { return TryBetweenCaptures(wait); });
}

void FailAsNotCapturable(std::string_view what, std::string_view advice) {
  Fail(ErrorCode::kPreconditionNotMet, what, " cannot be captured into a graph. ",
       advice.empty() ? "Do it before Graph::Capture, or between launches." : advice);
}

Queueing::Queueing(Timeline& stream) {
  if (this_thread_captures == nullptr) {
    if (!pass_.TryEnter(stream.capture_gate())) {
      cuda::RequireDevice(stream.stream().device);
      WaitOutCapture([&] { return pass_.TryEnter(stream.capture_gate()); });
    }
    stream.RefuseCapture();
    return;
  }
  if (TimelineOf(*this_thread_captures).get() == &stream) return;
  FailAsNotCapturable("Work on another stream",
                      "Pass the stream of Graph::Capture to every call: one that names no stream "
                      "runs on the place's default stream.");
}

void CheckCanQueue(Timeline& stream) { const Queueing queueing(stream); }

void CheckNotCaptured(Timeline& stream, std::string_view what) {
  RefuseWhileCapturing(what);
  CheckCanQueue(stream);
}

}  // namespace paddle_lite
