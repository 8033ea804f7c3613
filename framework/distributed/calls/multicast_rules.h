// What a collective that asks for multicast must meet. All of these throw if it does not.
#pragma once

#include "framework/distributed/calls/collective_request.h"
#include "framework/distributed/calls/flat_tensors.h"

namespace paddle_lite::distributed {

// The place, and the group's ranks and backend.
void CheckMulticastPlace(const Group& group, Place place);
// That, and the operation, the reduction and the dtype.
void CheckMulticastCall(const Group& group, const CollectiveRequest& request,
                        const CheckedRequest& checked);
// The memory. `peers` is the rendezvous of the tensor that the switch is to reach, or null.
void CheckMulticastMemory(const CollectiveRequest& request, const FlatTensors& flat,
                          const PeerBuffers* peers);

}  // namespace paddle_lite::distributed
