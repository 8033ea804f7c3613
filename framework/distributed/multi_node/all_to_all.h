// Two ways to run a kAllToAll between machines. Both leave out a rank's part for itself.
#pragma once

#include <cstddef>

#include "framework/distributed/group/message_channel.h"
#include "framework/distributed/group/transport.h"

namespace paddle_lite::distributed {

// Each part goes straight to its receiver. `called` names the application's call.
void AllToAllInPairs(const Collective& call, MessageChannel& channel, int rank, Operation called);

// Every rank gets all the parts, about `buffer_bytes` at a time, and keeps its own.
void AllToAllByGathering(const Collective& call, int rank, std::size_t buffer_bytes,
                         FunctionRef<void(void* all, const void* mine, std::size_t bytes)> gather);

}  // namespace paddle_lite::distributed
