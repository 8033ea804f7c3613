#pragma once

#include "framework/distributed/calls/collective_request.h"

namespace paddle_lite::distributed {

// A whole collective call.
void RunRequest(Group& group, const CollectiveRequest& request);

}  // namespace paddle_lite::distributed
