#include "framework/distributed/fused/workspace.h"

#include <algorithm>

#include "framework/distributed/group/stream_order.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

bool ShouldPipeline(const ProcessGroup& group, Place place, bool worthwhile,
                    std::optional<bool> asked) {
  return group.backend(place) == CollectiveBackend::kSymmetric && group.size() > 1 &&
         GroupAccess::Of(group).on_one_machine() && asked.value_or(worthwhile);
}

WorkspaceUse::WorkspaceUse(const ProcessGroup& group, Place place, std::size_t bytes)
    : group_(group), place_(place), workspace_(GroupAccess::Of(group).fused_workspace(place)) {
  const Place used =
      is_gpu_place(place) ? GroupAccess::Of(group).device().place().value_or(place) : place;
  if (used != place) {
    Fail(ErrorCode::kInvalidArgument, "This rank's device in the group is ", used,
         ", but the fused matmul was given tensors on ", place, ".");
  }
  const std::size_t held = workspace_ ? workspace_->buffer.nbytes() : 0;
  if (held >= bytes) return;
  // With room to spare, so that slowly growing calls do not each need a rendezvous.
  const auto size = static_cast<std::int64_t>(std::max(bytes, held + held / 4));
  larger_ = SymmetricEmpty({size}, DType::kUInt8, place, group);
  transfers_ = workspace_ ? workspace_->transfers : Stream(place);
}

bool WorkspaceUse::Connect() {
  if (!is_gpu_place(place_)) return true;
  Group& group = GroupAccess::Of(group_);
  RunFailingOnAllOrNone(group, [&] { group.device().Connect(group, place_); });
  return group_.backend(place_) == CollectiveBackend::kSymmetric;
}

void WorkspaceUse::Run(Operation operation, const Stream& stream,
                       FunctionRef<void(const FusedWorkspace&)> body) {
  if (larger_) {
    FusedWorkspace larger = {*larger_, Rendezvous(*larger_, group_), *transfers_};
    GroupAccess::Of(group_).set_fused_workspace(
        place_, std::make_shared<FusedWorkspace>(std::move(larger)));
  }
  // Other ranks overwrite the buffers, which does not end what an earlier call's input left there.
  for (int rank = 0; rank < group_.size(); ++rank) {
    const Tensor buffer = workspace_->peers.Buffer(rank);
    const Operand all = Operand::Read(buffer);
    all.storage->failures().Remove(all.view_bytes());
  }
  if (is_gpu_place(place_)) {
    AgreeAndQueue(GroupAccess::Of(group_), {operation, {}, DType::kUInt8, place_}, stream, [&] {
      workspace_->transfers.WaitFor(stream.Record());
      body(*workspace_);
      stream.WaitFor(workspace_->transfers.Record());
      workspace_->peers.Barrier({.stream = stream});
    });
  } else {
    body(*workspace_);  // Meeting below is its barrier.
  }
  FailTogether(GroupAccess::Of(group_), operation, [&] {
    if (failure_) std::rethrow_exception(failure_);
  });
}

void WorkspaceUse::Compute(FunctionRef<void()> work) {
  if (failure_) return;
  try {
    work();
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
}

}  // namespace paddle_lite::distributed
