#include "framework/distributed/multicast/multicast_collectives.h"

#include "framework/distributed/group/run_collective.h"

namespace paddle_lite::distributed {

void RunMulticast(Group& group, Operation operation, const Tensor& /*output*/,
                  const Tensor& /*input*/, ReduceOp /*op*/, int /*root*/,
                  const CollectiveOptions& /*options*/) {
  RunCollective(
      group, operation, {}, [] { Fail(ErrorCode::kUnavailable, "The group has no multicast."); },
      [] {});
}

}  // namespace paddle_lite::distributed
