#include "framework/ops/graph.h"

#include <optional>
#include <utility>
#include <vector>

#include "framework/ops/dispatch/index_checks.h"
#include "framework/tensor/internal.h"
#include "memory/arena.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// The memory of a graph's temporaries. A launch repeats the captured work in its order, so blocks
// may be freed and reused during the capture as on any stream, provided that their pages stay.
class GraphArena {
 public:
  explicit GraphArena(const Stream& stream) : arena_(stream.place()), stream_(stream) {
    memory::KeepPagesUntil(arena_, {TimelineOf(stream_), kOpenTicket});
  }
  ~GraphArena() {
    memory::KeepPagesUntil(arena_, {TimelineOf(stream_), TimelineOf(stream_)->Now()});
  }
  GraphArena(const GraphArena&) = delete;
  GraphArena& operator=(const GraphArena&) = delete;

  const memory::Arena& get() const { return arena_; }

 private:
  const memory::Arena arena_;
  const Stream stream_;
};

class DeviceGraph {
 public:
  DeviceGraph(const Stream& stream, const std::function<void()>& function)
      : stream_(stream), arena_(stream) {
    const auto in_use = arena_.get().Use();
    CapturedTensors tensors(arena_.get());
    const GraphIndexChecks::Collecting collecting(index_checks_);
    executable_ = CaptureGraph(stream_, function);
    uses_ = tensors.Finish();
  }

  void Launch() const {
    RefuseWhileCapturing("Another graph's Launch");
    std::vector<Operand> operands;
    operands.reserve(uses_.size());
    for (const CapturedUse& use : uses_) operands.push_back(use.ToOperand());
    index_checks_.Launch(stream_, operands,
                         [&] { executable_->Launch(TimelineOf(stream_)->stream()); });
  }

 private:
  const Stream stream_;
  const GraphArena arena_;
  GraphIndexChecks index_checks_;
  std::vector<CapturedUse> uses_;
  std::unique_ptr<ExecutableGraph> executable_;
};

}  // namespace

struct Graph::State {
  std::function<void()> function;
  std::optional<DeviceGraph> on_device;
};

Graph::Graph(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Graph Graph::Capture(const Stream& stream, std::function<void()> function) {
  if (!function) Fail(ErrorCode::kInvalidArgument, "Graph::Capture was given an empty function.");
  RefuseWhileCapturing("Another Graph::Capture");
  const auto state = std::make_shared<State>();
  state->function = std::move(function);
  if (!IsHostStream(stream)) state->on_device.emplace(stream, state->function);
  return Graph(state);
}

void Graph::Launch() const {
  const nvtx::Range range("Graph launch");
  if (state_->on_device) return state_->on_device->Launch();
  const std::shared_ptr<const State> state = state_;  // The function may drop this Graph.
  state->function();
}

}  // namespace paddle_lite
