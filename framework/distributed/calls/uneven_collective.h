#pragma once

#include <vector>

#include "framework/distributed/calls/collective_request.h"
#include "framework/distributed/calls/flat_tensors.h"
#include "framework/distributed/calls/part_shapes.h"

namespace paddle_lite::distributed {

// A collective whose ranks may give different shapes, and so first tell each other theirs.
//
// To a transport, Gather and Scatter are all-to-alls with empty parts. An uneven AllGather is a
// broadcast from each rank, and an uneven ReduceScatter a reduction to each.
class UnevenCollective {
 public:
  static bool Serves(const CollectiveRequest& request, const CheckedRequest& checked);

  // Throws if this rank refuses the call. The arguments outlive it.
  UnevenCollective(Group& group, const CollectiveRequest& request, const CheckedRequest& checked);

  void Run();

 private:
  std::vector<Collective> StepForEachRoot() const;
  std::vector<Collective> OneAllToAll();
  void CopyOwnPart() const;

  Group& group_;
  const CollectiveRequest& request_;
  const Stream& stream_;
  FlatTensors flat_;
  const DType dtype_;
  PartShapes shapes_;
  PartSizes sizes_;
};

}  // namespace paddle_lite::distributed
