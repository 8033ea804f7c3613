// How the ranks of an engine find out who shares their machine, and become a group.
#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <utility>

#include "framework/distributed/group/backends.h"
#include "framework/distributed/local/subgroup_list.h"
#include "framework/distributed/multi_node/network_channel.h"
#include "framework/distributed/multi_node/network_engine.h"
#include "framework/distributed/multi_node/network_transport.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// What each rank tells the others first.
struct RankInfo {
  std::array<char, 160> machine = {};
  std::array<std::uint64_t, 2> nonce = {};
  int rank = 0;
  CollectiveBackend backend = CollectiveBackend::kAuto;
  std::uint8_t optional_callbacks = 0;  // A bit for each.
  std::uint16_t unused = 0;             // No padding, so every byte that travels is set.
};

template <typename T>
std::vector<T> Gather(const GroupCallbacks& calls, const GroupOptions& options, const T& mine) {
  std::vector<T> all(calls.size);
  CallEngine(calls.rank, options.timeout, [&] { calls.all_gather(all.data(), &mine, sizeof(T)); });
  return all;
}

std::uint8_t OptionalCallbacksOf(const NetworkEngine& engine) {
  const GroupCallbacks& calls = engine.calls;
  return (engine.subgroup ? 1 : 0) | (calls.all_reduce_sum ? 2 : 0) | (calls.broadcast ? 4 : 0) |
         (calls.send ? 8 : 0);
}

std::vector<RankInfo> GatherRankInfo(const NetworkEngine& engine, const GroupOptions& options) {
  RankInfo mine = {.rank = engine.calls.rank,
                   .backend = options.backend,
                   .optional_callbacks = OptionalCallbacksOf(engine)};
  engine.machine.copy(mine.machine.data(), mine.machine.size());
  mine.nonce = {RandomWord(), RandomWord()};

  std::vector<RankInfo> all = Gather(engine.calls, options, mine);
  for (int rank = 0; rank < engine.calls.size; ++rank) {
    const RankInfo& other = all[rank];
    if (other.rank != rank || (rank == mine.rank && other.nonce != mine.nonce)) {
      Fail(ErrorCode::kInvalidArgument, "The group's all_gather did not put rank ", rank,
           "'s bytes in place ", rank, ". Check each rank's number and the order of the output.");
    }
    const RankInfo& first = all[0];
    if (other.backend != first.backend || other.optional_callbacks != first.optional_callbacks) {
      Fail(ErrorCode::kInvalidArgument, "Ranks 0 and ", rank, " differ in ",
           other.backend != first.backend ? "the backend that they chose"
                                          : "the optional callbacks that they have",
           ". Make the group in the same way on every rank.");
    }
  }
  return all;
}

// A step of joining the group. If it throws on any rank, all throw the first such rank's error,
// since a later rank's may only follow from that.
void JoinStep(const GroupCallbacks& calls, const GroupOptions& options, FunctionRef<void()> step) {
  Refusal mine;
  try {
    step();
  } catch (const std::exception& error) {
    mine = Refusal(error);
  }
  ThrowFirstRefusal(Gather(calls, options, mine),
                    [](int rank) { return StrCat("Rank ", rank, " could not join the group: "); });
}

std::string KeyOf(const RankInfo& rank) {
  return StrCat("multi_node:", rank.nonce[0], ":", rank.nonce[1]);
}

int IndexOf(const std::vector<int>& ranks, int rank) {
  return static_cast<int>(std::ranges::find(ranks, rank) - ranks.begin());
}

bool ForcesEngine(const GroupOptions& options) {
  return options.backend == CollectiveBackend::kMpi ||
         options.backend == CollectiveBackend::kCallbacks;
}

void CheckBackend(const NetworkEngine& engine, const GroupOptions& options, std::size_t machines) {
  if (ForcesEngine(options) && options.backend != engine.backend) {
    const bool mpi = engine.backend == CollectiveBackend::kMpi;
    Fail(ErrorCode::kInvalidArgument, "A group made from ", mpi ? "MPI" : "callbacks",
         " cannot use the ", mpi ? "callbacks" : "mpi", " backend. Choose ",
         mpi ? "mpi" : "callbacks", " or auto.");
  }
  if (options.backend == CollectiveBackend::kSymmetric && machines > 1) {
    Fail(ErrorCode::kInvalidArgument,
         "The symmetric backend needs one machine, and this group is on ", machines,
         ". Choose auto, or make a subgroup for each machine.");
  }
}

struct MultiNodeSubgroupMaker {
  std::shared_ptr<Group> operator()(const std::vector<int>& ranks, const GroupOptions& options) {
    std::vector<int> members;  // Those on this machine, as `local` numbers them.
    for (const int rank : ranks) {
      if (std::ranges::binary_search(neighbours, rank))
        members.push_back(IndexOf(neighbours, rank));
    }
    const std::string list = FormatRanks(ranks);
    if (!ForcesEngine(options) && members.size() == ranks.size()) {
      return MakeLocalSubgroup(StrCat(key, "/", made[ranks]++, list), *local, members, options);
    }
    if (!engine.subgroup) {
      Fail(ErrorCode::kUnimplemented,
           "A subgroup that spans machines, or is forced to use callbacks, needs "
           "GroupCallbacks::subgroup, which this group was made without.");
    }
    NetworkEngine part;
    local->health().CloseIfThrows([&] {
      local->subgroup_waits().Meet(members, list, [&](FunctionRef<void()> watch) {
        CallEngine(engine.calls.rank, options.timeout,
                   [&] { part = engine.subgroup(ranks, options.timeout, watch); });
      });
    });
    part.machine = engine.machine;
    return MakeMultiNodeGroup(std::move(part), options);
  }

  NetworkEngine engine;
  std::shared_ptr<LocalRanks> local;
  std::string key;
  std::vector<int> neighbours;
  std::map<std::vector<int>, int> made = {};
};

}  // namespace

std::shared_ptr<Group> MakeMultiNodeGroup(NetworkEngine engine, const GroupOptions& options) {
  const GroupCallbacks& calls = engine.calls;
  const std::vector<RankInfo> all = GatherRankInfo(engine, options);
  std::vector<std::vector<int>> machines;  // Each one's ranks.
  std::vector<int> leaders;                // Each one's first.
  std::map<decltype(RankInfo::machine), std::size_t> machine_indices;
  for (const RankInfo& one : all) {
    const auto [entry, is_new] = machine_indices.try_emplace(one.machine, machines.size());
    if (is_new) {
      machines.emplace_back();
      leaders.push_back(one.rank);
    }
    machines[entry->second].push_back(one.rank);
  }
  const std::vector<int> neighbours = machines[machine_indices[all[calls.rank].machine]];
  CheckBackend(engine, options, leaders.size());
  const std::string key = KeyOf(all[neighbours[0]]);
  if (leaders.size() == 1 && !ForcesEngine(options)) {
    return MakeLocalGroup(key, calls.rank, calls.size, options);
  }

  const bool two_levels = engine.subgroup && leaders.size() > 1 && leaders.size() < all.size();
  NetworkTransports routes = {.all = calls};
  JoinStep(calls, options, [&] {
    routes.local = std::make_shared<LocalRanks>(key, IndexOf(neighbours, calls.rank), neighbours,
                                                options.timeout);
    routes.local->set_first_rank_relays(two_levels);
    if (engine.backend == CollectiveBackend::kMpi) routes.local->health().NoteUsesMpi();
    if (neighbours.size() > 1) routes.within = MakeSharedMemoryTransport(routes.local);
    routes.channel = MakeNetworkChannel(routes.local, neighbours, calls);
  });
  if (two_levels) {
    routes.machines = std::move(machines);
    JoinStep(calls, options, [&] {
      if (calls.rank != neighbours[0]) return;
      CallEngine(calls.rank, options.timeout,
                 [&] { routes.across = engine.subgroup(leaders, options.timeout, [] {}).calls; });
    });
  } else {
    routes.across = calls;
  }

  const std::shared_ptr<LocalRanks> local = routes.local;
  const std::shared_ptr<MessageChannel> channel = routes.channel;
  const bool allows_background_calls =
      leaders.size() == 1 || (engine.subgroup && calls.thread_safe);
  return std::make_shared<Group>(Group::Setup{
      .rank = calls.rank,
      .size = calls.size,
      .options = options,
      .local = local,
      .host_backend = engine.backend,
      .host_transport = MakeNetworkTransport(std::move(routes)),
      .channel = channel,
      .make_subgroup = MultiNodeSubgroupMaker{std::move(engine), local, key, neighbours},
      .allows_background_calls = allows_background_calls});
}

}  // namespace paddle_lite::distributed
