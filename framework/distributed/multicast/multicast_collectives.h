// The collectives that go through the switch between devices.
#pragma once

#include "framework/distributed/group/group.h"

namespace paddle_lite::distributed {

inline bool IsMulticast(CollectiveAlgorithm algorithm) {
  return algorithm == CollectiveAlgorithm::kMulticast ||
         algorithm == CollectiveAlgorithm::kMulticastOneShot;
}

// A whole collective call, of any operation, whose options ask for multicast. Nothing is checked
// yet. A call in place has the same tensor twice.
void RunMulticast(Group& group, Operation operation, const Tensor& output, const Tensor& input,
                  ReduceOp op, int root, const CollectiveOptions& options);

}  // namespace paddle_lite::distributed
