// Groups whose ranks are all on this machine.
#include <algorithm>
#include <map>
#include <numeric>

#include "framework/distributed/group/backends.h"
#include "framework/distributed/group/option_names.h"
#include "framework/distributed/local/subgroup_list.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

struct LocalSubgroupMaker {
  std::shared_ptr<Group> operator()(const std::vector<int>& ranks, const GroupOptions& options) {
    const std::string key = StrCat(parent->id(), FormatRanks(ranks), made[ranks]++);
    return MakeLocalSubgroup(key, *parent, ranks, options);
  }

  std::shared_ptr<LocalRanks> parent;
  std::map<std::vector<int>, int> made = {};
};

}  // namespace

std::shared_ptr<Group> MakeGroupOver(const std::shared_ptr<LocalRanks>& local,
                                     const GroupOptions& options) {
  const bool is_auto = options.backend == CollectiveBackend::kAuto;
  const CollectiveBackend chosen = is_auto ? CollectiveBackend::kSymmetric : options.backend;
  const std::vector<SocketMessage> all = local->Exchange(std::string(NameOf(chosen)));
  for (int rank = 1; rank < local->size(); ++rank) {
    if (all[rank].bytes == all[0].bytes) continue;
    Fail(ErrorCode::kInvalidArgument, "Rank ", local->name(0), " chose the ", all[0].bytes,
         " backend, but rank ", local->name(rank), " chose ", all[rank].bytes, ".");
  }
  return std::make_shared<Group>(Group::Setup{.rank = local->rank(),
                                              .size = local->size(),
                                              .options = options,
                                              .local = local,
                                              .host_backend = CollectiveBackend::kSymmetric,
                                              .host_transport = MakeSharedMemoryTransport(local),
                                              .channel = MakeSharedMemoryChannel(local),
                                              .make_subgroup = LocalSubgroupMaker{local}});
}

std::shared_ptr<Group> MakeLocalGroup(const std::string& key, int rank, int size,
                                      const GroupOptions& options) {
  std::vector<int> names(size);
  std::iota(names.begin(), names.end(), 0);
  return MakeGroupOver(std::make_shared<LocalRanks>(key, rank, std::move(names), options.timeout),
                       options);
}

std::shared_ptr<Group> MakeLocalSubgroup(const std::string& key, const LocalRanks& parent,
                                         const std::vector<int>& members,
                                         const GroupOptions& options) {
  std::vector<int> names(members.size());
  std::transform(members.begin(), members.end(), names.begin(),
                 [&](int rank) { return parent.name(rank); });
  const auto mine =
      static_cast<int>(std::find(members.begin(), members.end(), parent.rank()) - members.begin());
  std::shared_ptr<LocalRanks> local;
  parent.subgroup_waits().Meet(members, FormatRanks(names), [&](FunctionRef<void()> watch) {
    local = std::make_shared<LocalRanks>(key, mine, names, options.timeout, watch);
  });
  return MakeGroupOver(local, options);
}

}  // namespace paddle_lite::distributed
