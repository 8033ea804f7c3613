#include "framework/distributed/process_group.h"

#include <atomic>

#include "framework/distributed/group/backends.h"
#include "framework/distributed/group/run_collective.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

GroupOptions SubgroupOptions(const distributed::Group& parent, const GroupOptions& given) {
  const GroupOptions resolved = distributed::ResolveOptions(given);
  const bool parent_is_local = parent.BackendFor(CPUPlace()) == CollectiveBackend::kSymmetric;
  if (parent_is_local && (resolved.backend == CollectiveBackend::kMpi ||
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
  const LaunchInfo launch = ReadLaunch();
  if (!launch.problem.empty()) Fail(ErrorCode::kInvalidArgument, launch.problem);
  if (!launch.size || launch.spans_machines || resolved.backend == CollectiveBackend::kMpi) {
    return ProcessGroup(distributed::MakeMpiWorld(resolved));
  }
  static constinit std::atomic<int> worlds{0};
  return ProcessGroup(distributed::MakeLocalGroup(StrCat(launch.job, " ", worlds++), launch.rank,
                                                  *launch.size, resolved));
}

int ProcessGroup::rank() const { return group_->rank(); }
int ProcessGroup::size() const { return group_->size(); }
int ProcessGroup::local_rank() const { return group_->local()->rank(); }
int ProcessGroup::local_size() const { return group_->local()->size(); }

CollectiveBackend ProcessGroup::backend(Place place) const { return group_->BackendFor(place); }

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
  const distributed::SingleCallerGuard only_caller(*group_, kOperation);
  const std::unique_lock lock = LockGroup(*group_);
  GroupOptions resolved = group_->options();
  try {
    if (options) resolved = SubgroupOptions(*group_, *options);
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  std::shared_ptr<distributed::Group> part = group_->MakeSubgroup(members, resolved);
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
