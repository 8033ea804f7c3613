#include "framework/distributed/process_group.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "framework/distributed/group/collective_scope.h"
#include "framework/distributed/group/option_names.h"
#include "framework/distributed/local/subgroup_list.h"
#include "platform/base/fail.h"
#include "platform/base/flag_mirror.h"
#include "platform/base/flag_table.h"
#include "platform/os/launcher.h"

namespace paddle_lite {
namespace distributed {

namespace {

std::shared_ptr<Group> GroupOver(const std::shared_ptr<LocalRanks>& local,
                                 const GroupOptions& options) {
  const std::vector<SocketMessage> all =
      local->Exchange(options.backend == CollectiveBackend::kNccl ? "nccl" : "symmetric");
  for (int rank = 1; rank < local->size(); ++rank) {
    if (all[rank].bytes == all[0].bytes) continue;
    Fail(ErrorCode::kInvalidArgument, "Rank ", local->name(0), " chose the ", all[0].bytes,
         " backend, but rank ", local->name(rank), " chose ", all[rank].bytes, ".");
  }
  auto group = std::make_shared<Group>();
  group->rank = local->rank();
  group->size = local->size();
  group->options = options;
  group->local = local;
  group->host = MakeSharedMemoryTransport(local);
  return group;
}

}  // namespace

GroupOptions ResolveOptions(GroupOptions options) {
  if (options.timeout.count() <= 0) {
    Fail(ErrorCode::kInvalidArgument, "A group's timeout must be positive, not ",
         options.timeout.count(), " ms.");
  }
  if (options.backend == CollectiveBackend::kAuto) {
    RefreshFlags();
    const std::string chosen = FlagText(Flag::kCollectiveBackend);
    for (const auto& [backend, name] : kBackendNames) {
      if (name == chosen) options.backend = backend;
    }
  }
  return options;
}

std::shared_ptr<Group> MakeLocalGroup(const std::string& key, int rank, int size,
                                      const GroupOptions& options) {
  std::vector<int> names(size);
  std::iota(names.begin(), names.end(), 0);
  return GroupOver(std::make_shared<LocalRanks>(key, rank, std::move(names), options.timeout),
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
  return GroupOver(local, options);
}

}  // namespace distributed

namespace {

GroupOptions SubgroupOptions(const distributed::Group& parent, const GroupOptions& given) {
  const GroupOptions resolved = distributed::ResolveOptions(given);
  if (!parent.make_subgroup && (resolved.backend == CollectiveBackend::kMpi ||
                                resolved.backend == CollectiveBackend::kCallbacks)) {
    Fail(ErrorCode::kUnavailable, "A subgroup can use MPI or callbacks only if its parent does.");
  }
  return resolved;
}

}  // namespace

std::vector<CollectiveBackend> AvailableBackends() {
  std::vector<CollectiveBackend> backends = {CollectiveBackend::kSymmetric};
  if (distributed::HasMpi()) backends.push_back(CollectiveBackend::kMpi);
  if (distributed::HasNccl()) backends.push_back(CollectiveBackend::kNccl);
  return backends;
}

ProcessGroup::ProcessGroup(std::shared_ptr<distributed::Group> group) : group_(std::move(group)) {}

ProcessGroup ProcessGroup::FromEnvironment(const GroupOptions& options) {
  const GroupOptions resolved = distributed::ResolveOptions(options);
  if (resolved.backend == CollectiveBackend::kCallbacks) {
    Fail(ErrorCode::kInvalidArgument, "The callbacks backend needs ProcessGroup::FromCallbacks.");
  }
  const Launch launch = ReadLaunch();
  if (!launch.problem.empty()) Fail(ErrorCode::kInvalidArgument, launch.problem);
  if (!launch.size || launch.spans_machines || resolved.backend == CollectiveBackend::kMpi) {
    return ProcessGroup(distributed::MakeMpiWorld(resolved));
  }
  static constinit std::atomic<int> worlds{0};
  return ProcessGroup(distributed::MakeLocalGroup(StrCat(launch.job, " ", worlds++), launch.rank,
                                                  *launch.size, resolved));
}

int ProcessGroup::rank() const { return group_->rank; }
int ProcessGroup::size() const { return group_->size; }
int ProcessGroup::local_rank() const { return group_->local->rank(); }
int ProcessGroup::local_size() const { return group_->local->size(); }

CollectiveBackend ProcessGroup::backend(Place place) const {
  using enum CollectiveBackend;
  const CollectiveBackend wanted = group_->options.backend;
  // Each of MPI and NCCL serves one side, and leaves the other as it would be.
  if (!is_gpu_place(place)) return group_->host_backend;
  if (group_->fell_back_to_nccl) return kNccl;
  if (wanted != kNccl && group_->on_one_machine()) return kSymmetric;
  if (wanted == kSymmetric) {
    Fail(ErrorCode::kUnavailable,
         "The symmetric backend works on one machine, and this group spans several.");
  }
  if (!distributed::HasNccl()) {
    Fail(ErrorCode::kUnavailable, "This group needs NCCL for ", place,
         " tensors, and it is not available. Install libnccl.so.2 where the loader finds it.");
  }
  return kNccl;
}

ProcessGroup ProcessGroup::Subgroup(const std::vector<int>& ranks,
                                    const std::optional<GroupOptions>& options) const {
  // The members can hear of a bad list or options only in the new group, so this rank joins anyway.
  std::exception_ptr refusal;
  std::vector<int> members;
  std::string list;
  std::vector<bool> seen(size());
  for (const int member : ranks) {
    if (member >= 0 && member < size() && !seen[member]) {
      seen[member] = true;
      members.push_back(member);
      list += StrCat(" ", member);
    } else if (!refusal) {
      refusal = std::make_exception_ptr(Error(
          ErrorCode::kInvalidArgument, StrCat("A subgroup takes distinct ranks from 0 to ",
                                              size() - 1, ", which rules out ", member, ".")));
    }
  }
  if (!seen[rank()]) {
    if (refusal) std::rethrow_exception(refusal);
    Fail(ErrorCode::kInvalidArgument, "Rank ", rank(), " is not among the subgroup's ranks", list,
         ". Only they call Subgroup.");
  }
  constexpr distributed::Operation kOperation = distributed::Operation::kSubgroup;
  const distributed::OnlyCaller only_caller(*group_, kOperation);
  const std::unique_lock lock = LockGroup(*group_);
  GroupOptions resolved = group_->options;
  try {
    if (options) resolved = SubgroupOptions(*group_, *options);
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  std::shared_ptr<distributed::Group> part;
  if (group_->make_subgroup) {
    part = group_->make_subgroup(members, resolved);
  } else {
    const std::string key =
        StrCat(group_->local->id(), list, " #", group_->subgroup_counts[members]++);
    part = distributed::MakeLocalSubgroup(key, *group_->local, members, resolved);
  }
  RunCollective(
      *part, kOperation, {},
      [&] {
        if (refusal) std::rethrow_exception(refusal);
      },
      [&] {
        Agree(*part, {kOperation, {}, DType::kUInt8, CPUPlace()});
      });
  return ProcessGroup(std::move(part));
}

}  // namespace paddle_lite
