#include "framework/distributed/local/group_health.h"

#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <set>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// The rank that is writing why it closed the group could die half-way.
constexpr std::chrono::milliseconds kTimeToWriteReason(500);

// Guarded by ProcessLock::kLeaf.
std::set<const GroupHealth*>& LiveGroups() {
  static constinit Lazy<std::set<const GroupHealth*>> groups;
  return groups.Get([] { return new std::set<const GroupHealth*>; });
}

}  // namespace

// In the shared memory, each rank's RankState follows it.
struct GroupHealth::Closure {
  enum State { kOpen, kClosing, kClosed };
  std::atomic<State> state;
  ErrorCode code;
  std::uint64_t call_number;
  std::array<char, 1024> message;
};

struct GroupHealth::RankState {
  std::atomic<bool> left;
  std::atomic<bool> stopped_calling;
};

std::size_t GroupHealth::SharedBytes(int ranks) {
  return RoundUp(sizeof(Closure) + ranks * sizeof(RankState), kCacheLine);
}

GroupHealth::GroupHealth(std::byte* shared, int rank, const std::vector<int>& names,
                         std::vector<pid_t> pids)
    : closure_(*reinterpret_cast<Closure*>(shared)),
      states_(reinterpret_cast<RankState*>(shared + sizeof(Closure))),
      rank_(rank),
      names_(names),
      pids_(std::move(pids)),
      fork_depth_(ForkDepth()) {
  // A socket stays open if the dead rank has forked a worker, so watch the process itself.
  processes_.reserve(pids_.size());
  for (const pid_t pid : pids_)
    processes_.emplace_back(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  LiveGroups().insert(this);
}

GroupHealth::~GroupHealth() {
  if (fork_depth_ == ForkDepth()) states_[rank_].left = true;
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  LiveGroups().erase(this);
}

void GroupHealth::NoteUsesMpi() {
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  uses_mpi_ = true;
}

void GroupHealth::StopCalling(bool only_on_mpi) {
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  for (const GroupHealth* group : LiveGroups()) {
    if (group->fork_depth_ != ForkDepth() || (only_on_mpi && !group->uses_mpi_)) continue;
    group->states_[group->rank_].stopped_calling = true;
  }
}

bool GroupHealth::HasStoppedCalling() const { return states_[rank_].stopped_calling; }

bool GroupHealth::IsGone(int rank) const {
  if (states_[rank].left) return true;
  // With no pidfd, the rank was gone already or the kernel is older than 5.3.
  if (!processes_[rank].is_open()) return kill(pids_[rank], 0) != 0 && errno == ESRCH;
  pollfd entry = {processes_[rank].get(), POLLIN, 0};
  return poll(&entry, 1, 0) > 0;
}

bool GroupHealth::CallsNoMore(int rank) const {
  return states_[rank].stopped_calling || IsGone(rank);
}

void GroupHealth::Close(ErrorCode code, std::string_view message) const noexcept {
  if (fork_depth_ != ForkDepth()) return;
  Closure::State open = Closure::kOpen;
  if (!closure_.state.compare_exchange_strong(open, Closure::kClosing)) return;
  closure_.code = code;
  closure_.call_number = call_number_;
  message.copy(closure_.message.data(), closure_.message.size() - 1);
  closure_.state = Closure::kClosed;
}

void GroupHealth::FailBecauseGone(int rank, std::string_view what) const {
  // If that rank left because of an earlier failure, the earlier one is reported.
  Close(ErrorCode::kUnavailable,
        StrCat("Rank ", names_[rank], states_[rank].left ? " left the group" : " ended",
               " while rank ", names_[rank_], " was waiting for it ", what, "."));
  FailAsClosed();
}

bool GroupHealth::IsClosed() const { return closure_.state != Closure::kOpen; }

void GroupHealth::CheckOpen() const {
  if (fork_depth_ != ForkDepth()) {
    Fail(ErrorCode::kPreconditionNotMet, "A forked child cannot use its parent's process group.");
  }
  if (IsClosed()) FailAsClosed();
}

bool GroupHealth::AwaitClosure() const {
  WaitTimer timer;
  while (closure_.state != Closure::kClosed && !timer.Reached(kTimeToWriteReason)) sched_yield();
  return closure_.state == Closure::kClosed;
}

std::uint64_t GroupHealth::ClosedInCall() const {
  return AwaitClosure() ? closure_.call_number : call_number_.load();
}

Error GroupHealth::WhyClosed() const {
  if (!AwaitClosure()) return Error(ErrorCode::kUnavailable, "A rank failed.");
  return Error(closure_.code, closure_.message.data());
}

void GroupHealth::FailAsClosed() const {
  const Error cause = WhyClosed();
  Fail(cause.code(), cause.what(), " The group is closed.");
}

}  // namespace paddle_lite::distributed
