// Recording a stream's work into a CUDA graph.
//
// Note [Captures]: what a thread does while it captures happens once, and only what it queues on
// the captured stream happens at each launch. So the library's calls on that thread either queue
// on that stream, or throw before they reach CUDA, which leaves the capture intact. Other threads
// see the stream as it was when the capture began: they can wait for its work, and what they would
// queue there waits for the capture's end.
#pragma once

#include <memory>
#include <mutex>
#include <string_view>

#include "platform/base/function_ref.h"
#include "platform/cuda/runtime.h"
#include "platform/stream.h"
#include "platform/streams/timeline.h"

namespace paddle_lite {

// Thread-safe.
class ExecutableGraph {
 public:
  explicit ExecutableGraph(cuda::GraphRef graph) : graph_(graph) {}
  // CUDA lets the launches that are queued finish.
  ~ExecutableGraph() { cuda::DestroyGraph(graph_); }
  ExecutableGraph(const ExecutableGraph&) = delete;
  ExecutableGraph& operator=(const ExecutableGraph&) = delete;

  void Launch(cuda::StreamRef stream);

 private:
  const cuda::GraphRef graph_;
  std::mutex mutex_;  // CUDA's graph objects are not thread-safe.
};

// Null unless this thread is in CaptureGraph. nvcc takes the attribute only with __thread.
extern __thread const Stream* this_thread_captures __attribute__((tls_model("initial-exec")));

// Calls `queue` while the CUDA stream is captured. If it throws, the stream is as it was before.
// The thread is not capturing yet.
std::unique_ptr<ExecutableGraph> CaptureGraph(const Stream& stream, FunctionRef<void()> queue);

// Throws, because `what` cannot be captured. It starts the sentence.
[[noreturn]] void FailAsNotCapturable(std::string_view what, std::string_view advice = {});

inline void RefuseWhileCapturing(std::string_view what) {
  if (this_thread_captures != nullptr) [[unlikely]] {
    FailAsNotCapturable(what);
  }
}

// Lives while this thread queues work that a graph can hold. It waits out another thread's
// CaptureGraph, and keeps one from beginning. Throws if this thread captures another stream, or if
// the application captures this one by itself.
class Queueing {
 public:
  explicit Queueing(Timeline& stream);

 private:
  CaptureGate::Pass pass_;
};

// The same checks, for a call that queues nothing yet.
void CheckCanQueue(Timeline& stream);
// For one that no graph can hold. `what` starts a sentence.
void CheckNotCaptured(Timeline& stream, std::string_view what);

// Calls `wait`, which may wait for a whole device, unless a thread is in CaptureGraph: it would end
// that capture. Says whether it did.
bool TryBetweenCaptures(FunctionRef<void()> wait);
// The same, but it waits the captures out.
void BetweenCaptures(FunctionRef<void()> wait);

}  // namespace paddle_lite
