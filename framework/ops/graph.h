#pragma once

#include <functional>
#include <memory>

#include "../../platform/export.h"
#include "../../platform/stream.h"

namespace paddle_lite {

// Work that is recorded once and launched many times, as a CUDA graph. Its tensors stay tracked, so
// a launch needs no events. Copies are the same graph.
//
//   const Graph step = Graph::Capture(stream, [=] { Matmul(x, w, {.out = y, .stream = stream}); });
//   x.CopyFrom(input);
//   step.Launch();
class PADDLE_LITE_API Graph {
 public:
  // On a device, calls `function` once and records what it queues on `stream`, none of which runs:
  // copies, fills, matmuls and norms, and the application's kernels on pointers from
  // data<T>(stream). Anything that cannot be recorded throws kPreconditionNotMet, and leaves the
  // stream usable. No other thread may queue on the stream meanwhile.
  //
  // The graph keeps `function` and those tensors alive, and where they are. What the function
  // allocates on the device comes from an arena of the graph's own, and each launch overwrites it.
  //
  // On a host place this calls nothing, and each Launch calls `function`. So whatever varies
  // between launches has to be in the tensors' elements.
  static Graph Capture(const Stream& stream, std::function<void()> function);

  // There is no empty graph: moving copies.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = default;

  // Queues the work on that stream, after earlier use of its tensors on any stream.
  void Launch() const;

 private:
  struct State;

  explicit Graph(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

}  // namespace paddle_lite
