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

// The outcomes that one launch's results may come from.
class LaunchOutcomes {
 public:
  explicit LaunchOutcomes(std::span<const Operand> operands) : of_uses_(operands.size()) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      of_uses_[i] = OutcomesRead(operands.subspan(i, 1));
    }
  }

  void set_of_indices(std::optional<WorkOutcome> outcome) { of_indices_ = std::move(outcome); }

  std::vector<WorkOutcome> Of(const Origins& origins) const {
    std::vector<WorkOutcome> outcomes;
    for (const int origin : origins) {
      if (origin != kCheckedIndices) {
        for (const WorkOutcome& outcome : of_uses_[origin]) AddOutcome(outcomes, outcome);
      } else if (of_indices_) {
        AddOutcome(outcomes, *of_indices_);
      }
    }
    return outcomes;
  }

 private:
  std::vector<std::vector<WorkOutcome>> of_uses_;
  std::optional<WorkOutcome> of_indices_;
};

class DeviceGraph {
 public:
  DeviceGraph(const Stream& stream, const std::function<void()>& function)
      : stream_(stream), arena_(stream) {
    const auto in_use = arena_.get().Use();
    CapturedTensors tensors;
    const GraphIndexChecks::Collecting collecting(index_checks_);
    executable_ = CaptureGraph(stream_, function);
    uses_ = tensors.Finish();
  }

  void Launch() const {
    RefuseWhileCapturing("Another graph's Launch");
    std::vector<Operand> operands;
    operands.reserve(uses_.all.size());
    for (const CapturedUse& use : uses_.all) operands.push_back(use.ToOperand());
    LaunchOutcomes outcomes(operands);
    const auto for_each_output = [&](auto visit) {
      for (std::size_t i = 0; i < operands.size(); ++i) {
        if (operands[i].writes()) visit({&operands[i], 1}, outcomes.Of(uses_.all[i].origins));
      }
    };
    for_each_output(RefuseSharingFailed);
    QueueInOrder(stream_, operands, [&] {
      executable_->Launch(TimelineOf(stream_)->stream());
      outcomes.set_of_indices(index_checks_.EndLaunch(stream_, outcomes.Of(uses_.of_indexing)));
    });
    RemoveOverwrittenMarks(operands);
    for_each_output(MarkWritten);
    for (const WorkOutcome& outcome : outcomes.Of(uses_.of_pointers)) {
      NotePointerTaken(outcome, *TimelineOf(stream_));
    }
  }

 private:
  const Stream stream_;
  const GraphArena arena_;
  GraphIndexChecks index_checks_;
  CapturedUses uses_;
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
