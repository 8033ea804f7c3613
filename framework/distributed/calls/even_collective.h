#pragma once

#include "framework/distributed/calls/collective_request.h"
#include "framework/distributed/calls/flat_tensors.h"

namespace paddle_lite::distributed {

// A collective whose ranks all give tensors of one shape, so that one announcement describes it.
class EvenCollective {
 public:
  // Throws if this rank refuses the call. The arguments outlive it.
  EvenCollective(Group& group, const CollectiveRequest& request, const CheckedRequest& checked);

  void Run();

 private:
  void UseRendezvousOf(const Operand& tensor);

  Group& group_;
  const Stream& stream_;
  FlatTensors flat_;
  Collective collective_;
  Announcement announcement_;
};

}  // namespace paddle_lite::distributed
