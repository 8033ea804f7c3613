// A group of two of a group's ranks, which no other rank and no subgroup callback has a part in.
#include <cstring>

#include "framework/distributed/group/backends.h"
#include "framework/distributed/multi_node/network_engine.h"

namespace paddle_lite::distributed {
namespace {

GroupCallbacks CallbacksOfPair(const Group& parent, int from, int to) {
  const int rank = parent.rank() == from ? 0 : 1;
  const int other = rank == 0 ? to : from;
  const int tag = from < to ? MessageChannel::kToHigherRankTag : MessageChannel::kToLowerRankTag;
  const std::string_view what = rank == 0 ? "in Send" : "in Recv";
  // The parent owns the pair.
  MessageChannel* const channel = &parent.channel();
  const auto all_gather = [=](void* all, const void* mine, std::size_t bytes) {
    auto* const parts = static_cast<std::byte*>(all);
    std::memcpy(parts + rank * bytes, mine, bytes);
    if (rank == 0) channel->Send(mine, bytes, other, tag, {what});
    channel->Recv(parts + (1 - rank) * bytes, bytes, other, tag, {what});
    if (rank == 1) channel->Send(mine, bytes, other, tag, {what});
  };
  return {.rank = rank, .size = 2, .all_gather = all_gather};
}

}  // namespace

std::shared_ptr<Group> MakePairGroup(const Group& parent, int from, int to) {
  GroupOptions options = parent.options();
  if (options.backend != CollectiveBackend::kNccl &&
      options.backend != CollectiveBackend::kSymmetric) {
    options.backend = CollectiveBackend::kAuto;
  }
  const LocalRanks& local = *parent.local();
  const std::vector<int> names = {parent.NameOf(from), parent.NameOf(to)};
  if (local.Has(names[0]) && local.Has(names[1])) {
    const auto ranks = std::make_shared<LocalRanks>(
        StrCat(local.id(), " from ", from, " to ", to), parent.rank() == from ? 0 : 1, names,
        options.timeout, [&] { local.health().CheckOpen(); });
    return MakeGroupOver(ranks, options);
  }
  NetworkEngine engine = MakeEngine(CallbacksOfPair(parent, from, to));
  engine.machine = local.id();
  return MakeMultiNodeGroup(std::move(engine), options);
}

}  // namespace paddle_lite::distributed
