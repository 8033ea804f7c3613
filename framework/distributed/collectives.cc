// ProcessGroup's collectives.
#include "framework/distributed/calls/run_request.h"
#include "framework/distributed/group/run_collective.h"
#include "platform/internal.h"

namespace paddle_lite {

using distributed::Operation;

void ProcessGroup::AllReduce(const Tensor& tensor, ReduceOp op,
                             const CollectiveOptions& options) const {
  RunRequest(*group_, {Operation::kAllReduce, tensor, tensor, op, 0, options});
}

void ProcessGroup::Reduce(const Tensor& tensor, int root, ReduceOp op,
                          const CollectiveOptions& options) const {
  RunRequest(*group_, {Operation::kReduce, tensor, tensor, op, root, options});
}

void ProcessGroup::Broadcast(const Tensor& tensor, int root,
                             const CollectiveOptions& options) const {
  RunRequest(*group_, {Operation::kBroadcast, tensor, tensor, ReduceOp::kSum, root, options});
}

void ProcessGroup::ReduceScatter(const Tensor& output, const Tensor& input, ReduceOp op,
                                 const CollectiveOptions& options) const {
  RunRequest(*group_, {Operation::kReduceScatter, output, input, op, 0, options});
}

void ProcessGroup::AllGather(const Tensor& output, const Tensor& input,
                             const CollectiveOptions& options) const {
  RunRequest(*group_, {Operation::kAllGather, output, input, ReduceOp::kSum, 0, options});
}

void ProcessGroup::Gather(const Tensor& output, const Tensor& input, int root,
                          const CollectiveOptions& options) const {
  RunRequest(*group_, {Operation::kGather, output, input, ReduceOp::kSum, root, options});
}

void ProcessGroup::Scatter(const Tensor& output, const Tensor& input, int root,
                           const CollectiveOptions& options) const {
  RunRequest(*group_, {Operation::kScatter, output, input, ReduceOp::kSum, root, options});
}

void ProcessGroup::AllToAll(const Tensor& output, const Tensor& input,
                            const CollectiveOptions& options) const {
  RunRequest(*group_, {Operation::kAllToAll, output, input, ReduceOp::kSum, 0, options});
}

void ProcessGroup::Barrier() const {
  const nvtx::Range range("Barrier");
  RunCollective(
      *group_, Operation::kBarrier, {}, [] {}, [&] { Agree(*group_, {}); });
}

}  // namespace paddle_lite
