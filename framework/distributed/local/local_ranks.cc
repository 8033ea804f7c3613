#include "framework/distributed/local/local_ranks.h"

#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <map>
#include <set>

#include "framework/distributed/group/announcement.h"
#include "framework/distributed/local/interrupt.h"
#include "framework/distributed/local/bootstrap_sockets.h"
#include "framework/distributed/local/subgroup_list.h"
#include "memory/pool/pool_registry.h"
#include "platform/base/fail.h"
#include "platform/os/fork.h"
#include "platform/os/machine.h"
#include "platform/base/spin_lock.h"
#include "platform/base/wait_timer.h"

namespace paddle_lite::distributed {
namespace {

using Clock = std::chrono::steady_clock;

// How long a sleeper can miss that a rank is gone or that the group is broken.
constexpr std::chrono::milliseconds kNap = WaitTimer::kPollInterval;

void Sleep(const Mesh::Pending& pending, std::chrono::nanoseconds most) {
  const timespec time = {0, most.count()};
  ++pending.word->sleepers;
  syscall(SYS_futex, &pending.word->value, FUTEX_WAIT, pending.seen, &time, nullptr, 0);
  --pending.word->sleepers;
}

std::string RandomId() {
  std::array<std::uint64_t, 2> words = {};
  if (getentropy(words.data(), sizeof(words)) != 0) FailWithErrno(errno, "Cannot name the group");
  return StrCat(words[0], ".", words[1]);
}

// This process's share of its cores, each of which it divides with the others that may run there.
int OwnCores(const cpu_set_t& mine, const std::map<int, cpu_set_t>& masks_by_process) {
  double share = 0;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &mine)) continue;
    int users = 0;
    for (const auto& [process, mask] : masks_by_process) users += CPU_ISSET(core, &mask) ? 1 : 0;
    share += 1.0 / std::max(users, 1);
  }
  constexpr double kRoundingError = 1e-6;
  return static_cast<int>(share + kRoundingError);
}

// Guarded by ProcessLock::kLeaf.
std::set<const Mesh*>& LiveMeshes() {
  static constinit Lazy<std::set<const Mesh*>> meshes;
  return meshes.Get([] { return new std::set<const Mesh*>; });
}

}  // namespace

void SharedWord::Wake() { syscall(SYS_futex, &value, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

// It is followed by each rank's RankState, and then by the table of awaited_list.
struct Mesh::Shared {
  enum State { kWorking, kBreaking, kBroken };
  std::atomic<State> state;
  ErrorCode code;
  std::array<char, 1024> message;
};

struct alignas(std::uint32_t) Mesh::RankState {
  std::atomic<bool> left;
  std::atomic<bool> stopped_calling;
  std::array<char, 254> list;  // Of the subgroup that it last waited in, for messages.
};

Mesh::Mesh(const std::string& key, int rank, std::vector<int> names,
           std::chrono::milliseconds timeout, FunctionRef<void()> watch)
    : rank_(rank),
      names_(std::move(names)),
      timeout_(timeout),
      fork_depth_(ForkDepth()),
      star_(std::make_unique<Star>(key, rank, names_, timeout, watch)) {
  const std::size_t bytes =
      sizeof(Shared) + size() * (sizeof(RankState) + size() * sizeof(std::uint32_t));
  const Descriptor file = rank == 0 ? MakeMemoryFile(bytes) : Descriptor();
  // A launcher may bind each rank to a core of its own, so count the cores of all.
  cpu_set_t cores = {};
  sched_getaffinity(0, sizeof(cores), &cores);
  const std::string mine = std::string(reinterpret_cast<const char*>(&cores), sizeof(cores)) +
                           StrCat(getpid(), " ", RandomId());
  const std::vector<Parcel> all = Exchange(mine, file.get());
  std::map<int, cpu_set_t> masks_by_process;
  for (const Parcel& parcel : all) {
    cpu_set_t theirs;
    std::memcpy(&theirs, parcel.bytes.data(), sizeof(theirs));
    CPU_OR(&cores, &cores, &theirs);
    const std::vector<std::string_view> fields =
        Split(std::string_view{parcel.bytes}.substr(sizeof(theirs)), ' ');
    if (id_.empty()) id_ = fields[1];
    pids_.push_back(ParseNumber<int>(fields[0]).value_or(0));
    masks_by_process[pids_.back()] = theirs;
    // A socket stays open if the dead rank has forked a worker, so watch the process itself.
    processes_.emplace_back(static_cast<int>(syscall(SYS_pidfd_open, pids_.back(), 0)));
  }
  crowded_ = std::max(size(), ThisMachine().local_ranks) > CPU_COUNT(&cores);
  memory::ShareMachine(static_cast<int>(masks_by_process.size()),
                       OwnCores(masks_by_process[getpid()], masks_by_process));
  shared_.emplace(all[0].file.get(), bytes);
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  LiveMeshes().insert(this);
}

Mesh::~Mesh() {
  if (fork_depth_ == ForkDepth()) state(rank_).left = true;
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  LiveMeshes().erase(this);
}

Mesh::Shared& Mesh::shared() const { return shared_->As<Shared>(); }

Mesh::RankState& Mesh::state(int rank) const {
  return reinterpret_cast<RankState*>(shared_->data() + sizeof(Shared))[rank];
}

std::atomic<std::uint32_t>& Mesh::awaited_list(int rank, int other) const {
  return reinterpret_cast<std::atomic<std::uint32_t>*>(&state(size()))[rank * size() + other];
}

void Mesh::set_beyond(Beyond beyond) {
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  beyond_ = beyond;
}

void Mesh::StopCalling(bool only_on_mpi) {
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  for (const Mesh* mesh : LiveMeshes()) {
    if (mesh->fork_depth_ != ForkDepth() || (only_on_mpi && !mesh->beyond_.mpi)) continue;
    mesh->state(mesh->rank_).stopped_calling = true;
  }
}

void Mesh::MeetSubgroup(const std::vector<int>& members, const std::string& list,
                        FunctionRef<void(FunctionRef<void()>)> meet) const {
  const auto hash = static_cast<std::uint32_t>(std::hash<std::string>()(list) | 1);
  const auto watch = [&] {
    CheckUsable();
    for (const int member : members) {
      if (CallsNoMore(member)) {
        CheckUsable();  // It may have left because of that failure.
        Fail(ErrorCode::kUnavailable, "Rank ", name(member), " ended before it called Subgroup.");
      }
      const std::uint32_t theirs = awaited_list(member, rank_);
      if (theirs == 0 || theirs == hash) continue;
      Break(ErrorCode::kInvalidArgument,
            DescribeDifferentLists(name(rank_), list, name(member), state(member).list.data()));
      FailBroken();
    }
  };
  const auto publish = [&](std::uint32_t value) {
    for (const int member : members) awaited_list(rank_, member) = value;
  };
  auto& text = state(rank_).list;
  text[list.copy(text.data(), text.size() - 1)] = '\0';
  publish(hash);
  try {
    meet(watch);
  } catch (...) {
    publish(0);
    throw;
  }
  publish(0);
}

std::vector<Mesh::Parcel> Mesh::Exchange(std::string_view bytes, int file) {
  if (!shared_) return star_->Exchange(bytes, file, [] {});
  CheckUsable();
  return BreakIfFails([&] {
    // A rank may rightly end as soon as it has its answers, so look twice.
    int gone = -1;
    return star_->Exchange(bytes, file, [&] {
      CheckUsable();
      if (gone >= 0) FailGone(gone, "to set up shared memory");
      for (int rank = 0; rank < size(); ++rank) gone = CallsNoMore(rank) ? rank : gone;
    });
  });
}

void Mesh::Together(FunctionRef<void()> step) {
  std::exception_ptr failure;
  std::string report;
  try {
    step();
  } catch (const std::exception& error) {
    failure = std::current_exception();
    const Refusal refusal(error);
    report = static_cast<char>(refusal.code) + std::string(refusal.message.data());
  }
  const std::vector<Parcel> all = Exchange(report);
  if (failure) std::rethrow_exception(failure);
  for (int rank = 0; rank < size(); ++rank) {
    const std::string& theirs = all[rank].bytes;
    if (!theirs.empty())
      Fail(static_cast<ErrorCode>(theirs[0]), "Rank ", name(rank), " failed: ", theirs.substr(1));
  }
}

std::vector<SharedSegment> Mesh::ShareSegments(std::size_t bytes) {
  Descriptor file;
  Together([&] { file = MakeMemoryFile(bytes); });
  return MapAll(file.get(), bytes);
}

std::vector<SharedSegment> Mesh::MapAll(int file, std::size_t bytes) {
  const std::vector<Parcel> all = Exchange("", file);
  std::vector<SharedSegment> segments;
  Together([&] {
    for (const Parcel& parcel : all) segments.emplace_back(parcel.file.get(), bytes);
  });
  return segments;
}

void Mesh::Wait(FunctionRef<std::optional<Pending>(int rank)> pending,
                std::chrono::milliseconds timeout, std::string_view what) {
  int rank = 0;
  std::optional<Pending> awaited;
  const auto done = [&] {
    while (rank < size() && !(awaited = pending(rank))) ++rank;
    return rank == size();
  };
  const Clock::time_point start = Clock::now();
  // Where the awaited rank may need this very core, hand it over instead of spinning.
  const auto spin = std::chrono::microseconds(crowded_ ? 50 : 200);
  do {
    for (int i = 0; i < (crowded_ ? 1 : 64); ++i) {
      if (done()) return;
      CpuRelax();
    }
    if (crowded_ || Clock::now() - start > spin / 8) sched_yield();
  } while (Clock::now() - start < spin);

  WaitTimer timer;
  for (std::chrono::nanoseconds check = kNap / 8; !done();) {
    const std::chrono::nanoseconds waited = timer.Elapsed();
    const std::chrono::milliseconds left = timeout - floor<std::chrono::milliseconds>(waited);
    const bool late = left.count() <= 0;
    if (waited < check && !late) {
      Sleep(*awaited, std::min<std::chrono::nanoseconds>(check - waited, std::min(left, kNap)));
      continue;
    }
    check = waited + kNap;
    // A rank that did its part and then ended is no failure, so ask in this order.
    // Where rank 0 relays, it must come first, or it would find the group closed and tell no one.
    const int end = beyond_.relayed && rank == 0 ? 1 : size();
    for (int other = rank; other < end; ++other) {
      if (CallsNoMore(other) && pending(other)) FailGone(other, what);
    }
    if (IsBroken() && !done()) CheckUsable();
    if (Interrupted()) {
      Fail(ErrorCode::kUnavailable, "Rank ", name(rank_),
           " was interrupted while waiting for rank ", name(rank), " ", what, ".");
    }
    if (late && !done()) {
      Fail(ErrorCode::kExecutionTimeout, "Rank ", name(rank_), " timed out after ", timeout.count(),
           " ms waiting for rank ", name(rank), " ", what, ".",
           beyond_.relayed && rank == 0 ? " That rank may be waiting for another machine." : "");
    }
  }
}

bool Mesh::HasStoppedCalling() const { return state(rank_).stopped_calling; }

bool Mesh::CallsNoMore(int rank) const { return state(rank).stopped_calling || IsGone(rank); }

bool Mesh::IsGone(int rank) const {
  if (state(rank).left) return true;
  pollfd entry = {processes_[rank].get(), POLLIN, 0};
  // With no pidfd, the rank was gone already or the kernel is older than 5.3.
  return entry.fd >= 0 ? poll(&entry, 1, 0) > 0 : kill(pids_[rank], 0) != 0 && errno == ESRCH;
}

void Mesh::FailGone(int rank, std::string_view what) {
  // If that rank left because of an earlier failure, the earlier one is reported.
  Break(ErrorCode::kUnavailable,
        StrCat("Rank ", name(rank), state(rank).left ? " left the group" : " ended", " while rank ",
               name(rank_), " was waiting for it ", what, "."));
  FailBroken();
}

void Mesh::Break(ErrorCode code, std::string_view message) const noexcept {
  Shared::State working = Shared::kWorking;
  if (fork_depth_ != ForkDepth() ||
      !shared().state.compare_exchange_strong(working, Shared::kBreaking))
    return;
  shared().code = code;
  message.copy(shared().message.data(), shared().message.size() - 1);
  shared().state = Shared::kBroken;
}

bool Mesh::IsBroken() const { return shared().state != Shared::kWorking; }

Error Mesh::WhyBroken() const {
  // The rank that is writing the reason could die half-way.
  WaitTimer timer;
  while (shared().state != Shared::kBroken && !timer.Reached(10 * kNap)) sched_yield();
  if (shared().state != Shared::kBroken) return Error(ErrorCode::kUnavailable, "A rank failed.");
  return Error(shared().code, shared().message.data());
}

void Mesh::FailBroken() const {
  const Error cause = WhyBroken();
  Fail(cause.code(), cause.what(), " The group is closed.");
}

void Mesh::CheckUsable() const {
  if (fork_depth_ != ForkDepth()) {
    Fail(ErrorCode::kPreconditionNotMet, "A forked child cannot use its parent's process group.");
  }
  if (IsBroken()) FailBroken();
}

}  // namespace paddle_lite::distributed
