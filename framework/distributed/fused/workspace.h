#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>

#include "framework/distributed/group/run_collective.h"
#include "framework/distributed/symmetric_memory.h"

namespace paddle_lite::distributed {

// The symmetric buffer that a group's fused matmuls share on one place. It only grows.
struct FusedWorkspace {
  Tensor buffer;
  SymmetricMemory peers;
  Stream transfers;  // Beside the stream that multiplies.
};

// Whether a call should go shard by shard. `worthwhile` says that its shards are large enough.
bool ShouldPipeline(const ProcessGroup& group, Place place, bool worthwhile,
                    std::optional<bool> asked);

// One call's use of the workspace.
class WorkspaceUse {
 public:
  // Not collective: it allocates a larger buffer if the group's has fewer than `bytes`.
  WorkspaceUse(const ProcessGroup& group, Place place, std::size_t bytes);

  // These two are steps of a collective, once the ranks have agreed. Connect is false on every rank
  // if their devices turn out not to share memory, so that there can be no pipeline.
  bool Connect();
  // `body` finds every rank's buffer free and no signal set, and must await each that is put.
  void Run(Operation operation, const Stream& stream,
           FunctionRef<void(const FusedWorkspace&)> body);

  // For all of the body's work but the signals. If `work` throws, later work is skipped while the
  // signals go on, so that no rank is left waiting, and Run then throws on every rank.
  void Compute(FunctionRef<void()> work);

 private:
  ProcessGroup group_;
  Place place_;
  const std::shared_ptr<FusedWorkspace>& workspace_;  // The group's.
  std::optional<Tensor> larger_;
  std::optional<Stream> transfers_;
  std::exception_ptr failure_;
};

}  // namespace paddle_lite::distributed
