#pragma once

#include <memory>
#include <vector>

#include "framework/distributed/group/message_channel.h"
#include "framework/distributed/local/local_ranks.h"
#include "framework/distributed/process_group.h"

namespace paddle_lite::distributed {

// Messages in shared memory to the `neighbours`, who are the ranks of `local`, and through the
// engine's `calls` to the others. Collective among the neighbours.
std::shared_ptr<MessageChannel> MakeNetworkChannel(std::shared_ptr<LocalRanks> local,
                                                   std::vector<int> neighbours,
                                                   const GroupCallbacks& calls);

}  // namespace paddle_lite::distributed
