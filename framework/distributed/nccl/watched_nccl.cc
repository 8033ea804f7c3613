#include "framework/distributed/nccl/watched_nccl.h"

#include <atomic>
#include <cstdlib>
#include <ctime>
#include <thread>
#include <utility>

#include "framework/distributed/local/interrupt.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPeriod(1);
// A rank may finish its part and leave while the end of ours is still on its way.
constexpr milliseconds kGrace(1000);
// Ranks need not drop a group together, so a drop waits no longer than this for NCCL to end.
constexpr std::time_t kDropSeconds = 1;
// How long finalising may take, in the background, before the communicator is aborted. The
// process's exit waits as long.
constexpr milliseconds kFinalizeTimeout(5000);

// The threads that are finalising or destroying a communicator that worked.
constinit std::atomic<int> flushing{0};

// At exit, before CUDA shuts down under them.
void AwaitFlushing() {
  WaitTimer timer;
  while (flushing > 0 && !cuda::IsGone() && !timer.Reached(kFinalizeTimeout)) {
    std::this_thread::sleep_for(kPeriod);
  }
}

// Flushes what other ranks have yet to receive. If that fails, the destructor aborts instead.
void TryToFinalize(cuda::NcclCommunicator& communicator) {
  try {
    communicator.Finalize();
    WaitTimer timer;
    while (!cuda::IsGone() && !communicator.IsReady() && !timer.Reached(kFinalizeTimeout)) {
      std::this_thread::sleep_for(kPeriod);
    }
  } catch (const std::exception&) {
    // The communicator is at its end either way.
  }
}

bool IsUsable(const LocalRanks& local) {
  try {
    local.health().CheckOpen();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

// The calls run in one order, so all fail from the first that is cut short.
class WatchedNccl::Failures final : public QueuedWorkStatus {
 public:
  using QueuedWorkStatus::QueuedWorkStatus;

  // Once, and before the kernels are made to end.
  void FailFrom(std::uint64_t number, const Error& why) {
    why_ = why;
    first_ = number;
  }

  bool HasFailed(std::uint64_t number) const override { return number >= first_; }
  Error Why() override { return *why_; }

 private:
  std::optional<Error> why_;
  std::atomic<std::uint64_t> first_ = UINT64_MAX;
};

WatchedNccl::WatchedNccl(std::shared_ptr<LocalRanks> local, const cuda::NcclId& id, int rank,
                         int size, int device)
    : local_(std::move(local)),
      rank_(rank),
      failures_(std::make_shared<Failures>(local_->id())),
      communicator_(std::make_unique<cuda::NcclCommunicator>(id, rank, size, device)) {
  StartWatcher();
}

WatchedNccl::~WatchedNccl() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
  changed_.wait(lock, [&] { return communicator_ == nullptr; });
  lock.unlock();

  timespec deadline = {};
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += kDropSeconds;
  if (pthread_timedjoin_np(watcher_, nullptr, &deadline) == 0) return;
  pthread_detach(watcher_);
  static constinit std::atomic<bool> registered{false};
  if (!registered.exchange(true)) std::atexit(AwaitFlushing);
}

bool WatchedNccl::PollConnection() {
  const std::lock_guard lock(mutex_);
  return PollReady("ncclCommInitRankConfig", connecting_);
}

void WatchedNccl::Queue(const char* what, const Stream& stream,
                        FunctionRef<void(cuda::NcclCommunicator&)> queue) {
  const std::lock_guard lock(mutex_);
  try {
    local_->health().CheckOpen();  // So there is a communicator.
    const Event begin = stream.Record();
    used_ = true;
    queue(*communicator_);
    WaitTimer timer;
    std::optional<WaitTimer> since_rank_gone;
    while (!PollReady(what, timer)) FailIfRankGone(what, since_rank_gone);
    works_.push_back({++queued_, what, begin, stream.Record()});
    NoteWaitForRanks(stream);
  } catch (const Error& error) {
    Abort(error);
    local_->health()
        .CheckOpen();  // It throws the group's first failure, which may have caused this one.
    throw;
  }
  changed_.notify_all();
}

WorkOutcome WatchedNccl::OutcomeOfLast(const Stream& stream) const {
  return WorkOutcome::OfLast(failures_, queued_, TimelineOf(stream));
}

void WatchedNccl::StartWatcher() {
  const auto run = [](void* self) -> void* {
    WatchAndEnd(*static_cast<WatchedNccl*>(self));
    return nullptr;
  };
  const int status = StartThread(watcher_, run, this);
  if (status != 0) FailWithErrno(status, "Cannot start the thread that watches NCCL");
}

void WatchedNccl::WatchAndEnd(WatchedNccl& self) {
  std::unique_lock lock(self.mutex_);
  self.Watch(lock);
  std::unique_ptr<cuda::NcclCommunicator> communicator = std::move(self.communicator_);
  const bool flush = self.used_ && IsUsable(*self.local_) && !cuda::IsGone();
  if (flush) ++flushing;
  self.changed_.notify_all();
  lock.unlock();  // From here on, `self` may be gone.
  if (flush) TryToFinalize(*communicator);
  communicator.reset();
  if (flush) --flushing;
}

void WatchedNccl::Watch(std::unique_lock<std::mutex>& lock) {
  while (true) {
    changed_.wait(lock, [&] { return closing_ || aborted_ || !works_.empty(); });
    if (works_.empty() || cuda::IsGone()) return;
    try {
      Inspect();
    } catch (const Error& error) {
      if (cuda::IsGone()) return;  // The process is ending.
      Abort(error);
    }
    if (works_.empty()) continue;
    lock.unlock();
    std::this_thread::sleep_for(kPeriod);
    lock.lock();
  }
}

bool WatchedNccl::PollReady(const char* what, WaitTimer& timer) {
  WaitTimer moment;
  while (!communicator_->IsReady()) {
    local_->health().CheckOpen();
    if (timer.Reached(local_->timeout())) {
      Fail(ErrorCode::kExecutionTimeout, "Rank ", rank_, " waited ", local_->timeout().count(),
           " ms in ", what,
           ". Set NCCL_DEBUG=INFO to see for what, or raise GroupOptions::timeout.");
    }
    if (moment.Reached(WaitTimer::kPollInterval)) {
      if (!Interrupted()) return false;
      Fail(ErrorCode::kUnavailable, "Rank ", rank_, " was interrupted in ", what, ".");
    }
    if (timer.Reached(kPeriod)) {
      std::this_thread::sleep_for(kPeriod);
    } else {
      std::this_thread::yield();
    }
  }
  return true;
}

void WatchedNccl::FailIfRankGone(const char* what,
                                 std::optional<WaitTimer>& since_rank_gone) const {
  for (int rank = 0; rank < local_->size(); ++rank) {
    if (rank == local_->rank() || !local_->health().IsGone(rank)) continue;
    if (!since_rank_gone) since_rank_gone.emplace();
    if (!since_rank_gone->Reached(kGrace)) return;
    Fail(ErrorCode::kUnavailable, "The group lost rank ", local_->name(rank), " while rank ", rank_,
         " was in ", what, ". It ended, or dropped the group.");
  }
}

void WatchedNccl::DropFinished() {
  while (!works_.empty() && works_.front().end.IsDone()) works_.pop_front();
}

void WatchedNccl::Inspect() {
  DropFinished();
  if (works_.empty()) return;
  communicator_->IsReady();  // Throws NCCL's asynchronous error.

  // The time that it spends behind the stream's other work does not count.
  Work& work = works_.front();
  if (!work.begun && !work.begin.IsDone()) return;
  if (!work.begun) work.begun.emplace();
  local_->health().CheckOpen();
  FailIfRankGone(work.what, work.since_rank_gone);
  if (work.begun->Reached(local_->timeout())) {
    Fail(ErrorCode::kExecutionTimeout, "Rank ", rank_, " waited ", local_->timeout().count(),
         " ms in ", work.what,
         " for a device that NCCL does not name. Check that no rank's stream "
         "is held up, or raise GroupOptions::timeout.");
  }
}

void WatchedNccl::Abort(const Error& error) {
  // The errors of CUDA and NCCL do not say whose they are.
  const bool anonymous = error.code() == ErrorCode::kExternal;
  local_->health().Close(
      error.code(), anonymous ? StrCat("Rank ", rank_, " failed: ", error.what()) : error.what());
  try {
    DropFinished();
    if (!works_.empty()) local_->health().CheckOpen();
  } catch (const Error& first) {  // This may be another rank's, and the cause of `error`.
    failures_->FailFrom(works_.front().number, first);
  }
  works_.clear();
  aborted_ = true;
  changed_.notify_all();
}

}  // namespace paddle_lite::distributed
