#include "platform/streams/capture.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "platform/base/fail.h"
#include "platform/streams/stream_access.h"

namespace paddle_lite {
namespace {

// A capture takes milliseconds. One that takes this long may be waiting for the thread that waits.
constexpr std::chrono::seconds kLongestCapture(10);
constexpr std::chrono::microseconds kPause(100);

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

}  // namespace

__thread const Stream* this_thread_captures = nullptr;

void ExecutableGraph::Launch(cuda::StreamRef stream) {
  const std::lock_guard lock(mutex_);
  cuda::LaunchGraph(graph_, stream);
}

std::unique_ptr<ExecutableGraph> CaptureGraph(const Stream& stream, FunctionRef<void()> queue) {
  cuda::RequireDevice(stream.place().device());
  const Counted capture(captures);
  while (device_waits > 0) std::this_thread::sleep_for(kPause);
  Timeline& timeline = *TimelineOf(stream);
  timeline.BeginCapture();
  this_thread_captures = &stream;
  try {
    queue();
  } catch (...) {
    this_thread_captures = nullptr;
    timeline.AbandonCapture();
    throw;
  }
  this_thread_captures = nullptr;
  const cuda::GraphRef graph = timeline.EndCapture();
  try {
    return std::make_unique<ExecutableGraph>(graph);
  } catch (...) {
    cuda::DestroyGraph(graph);
    throw;
  }
}

void BetweenCaptures(FunctionRef<void()> wait) {
  RefuseWhileCapturing("A wait for the whole device");
  if (cuda::LostToFork()) return wait();
  const auto deadline = std::chrono::steady_clock::now() + kLongestCapture;
  while (std::chrono::steady_clock::now() < deadline) {
    if (const Counted waiting(device_waits); captures == 0) return wait();
    std::this_thread::sleep_for(kPause);
  }
  Fail(ErrorCode::kPreconditionNotMet, "Cannot wait for the whole device: another thread has been ",
       "in Graph::Capture for ", kLongestCapture.count(), " s. Try again once it has returned.");
}

void FailAsNotCapturable(std::string_view what, std::string_view advice) {
  Fail(ErrorCode::kPreconditionNotMet, what, " cannot be captured into a graph. ",
       advice.empty() ? "Do it before Graph::Capture, or between launches." : advice);
}

void CheckCanQueue(const Timeline& stream) {
  if (this_thread_captures == nullptr) return stream.RefuseCapture();
  if (TimelineOf(*this_thread_captures).get() == &stream) return;
  FailAsNotCapturable("Work on another stream",
                      "Pass the stream of Graph::Capture to every call: one that names no stream "
                      "runs on the place's default stream.");
}

}  // namespace paddle_lite
