#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "framework/distributed/group/message_channel.h"
#include "framework/distributed/group/transport.h"
#include "framework/distributed/local/local_ranks.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

// The ways from one rank to the others.
struct NetworkTransports {
  std::shared_ptr<LocalRanks> local;  // A failure closes it.
  GroupCallbacks all;
  std::unique_ptr<HostTransport> within;  // Among the local ranks', if there are several.
  // If not empty, the ranks of each machine, whose first sends for them all. Otherwise every rank
  // sends for itself.
  std::vector<std::vector<int>> machines;
  std::optional<GroupCallbacks> across;  // Among the ranks that send, if this is one.
  std::shared_ptr<MessageChannel> channel;
};

std::unique_ptr<HostTransport> MakeNetworkTransport(NetworkTransports routes);

// Runs `call`, which enters an engine, and turns whatever that throws into an Error. A failure that
// took the group's whole `timeout` to come is a timeout, whatever the engine calls it.
void CallEngine(int rank, std::chrono::milliseconds timeout, FunctionRef<void()> call);

}  // namespace paddle_lite::distributed
