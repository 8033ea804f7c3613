#include "framework/distributed/wide/watched_nccl.h"

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

#include "platform/fail.h"

namespace paddle_lite::distributed {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPeriod(1);
// A rank may finish its part and leave while the end of ours is still on its way.
constexpr milliseconds kGrace(1000);
// Ranks need not drop a group together, so finalising waits no longer than this for them.
constexpr milliseconds kFinalizeTimeout(5000);

}  // namespace

WatchedNccl::WatchedNccl(std::shared_ptr<Mesh> mesh, const cuda::NcclId& id, int rank, int size,
                         int device)
    : mesh_(std::move(mesh)), rank_(rank) {
  communicator_.emplace(id, rank, size, device);
  AwaitReady("ncclCommInitRankConfig", mesh_->timeout());

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto watch = [](void* self) -> void* {
    static_cast<WatchedNccl*>(self)->Watch();
    return nullptr;
  };
  const int status = pthread_create(&watcher_, nullptr, watch, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (status != 0) FailWithErrno(status, "Cannot start the thread that watches NCCL");
  AddFailureProbe(*this);
}

WatchedNccl::~WatchedNccl() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  pthread_join(watcher_, nullptr);
  RemoveFailureProbe(*this);
  if (!communicator_ || cuda::IsGone()) return;
  try {
    mesh_->CheckUsable();
    communicator_->Finalize();
    AwaitReady("ncclCommFinalize", std::min(kFinalizeTimeout, mesh_->timeout()));
  } catch (const Error&) {
    // Its destructor aborts it instead.
  }
}

void WatchedNccl::Queue(const char* what, const Stream& stream,
                        FunctionRef<void(cuda::NcclCommunicator&)> queue) {
  const std::lock_guard lock(mutex_);
  try {
    mesh_->CheckUsable();  // So there is a communicator.
    const Event begin = stream.Record();
    queue(*communicator_);
    AwaitReady(what, mesh_->timeout());
    works_.push_back({what, begin, stream.Record()});
  } catch (const Error& error) {
    Abort(error);
    throw;
  }
  changed_.notify_one();
}

std::optional<Error> WatchedNccl::Take() {
  return unreported_.exchange(false) ? failure_ : std::nullopt;
}

void WatchedNccl::Watch() {
  pthread_setname_np(pthread_self(), "paddle_lite");
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !works_.empty(); });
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

void WatchedNccl::AwaitReady(const char* what, milliseconds timeout) {
  WaitTimer timer;
  while (!communicator_->IsReady()) {
    mesh_->CheckUsable();
    if (timer.Reached(timeout)) {
      Fail(ErrorCode::kExecutionTimeout, "Rank ", rank_, " waited ", timeout.count(), " ms in ",
           what, ". Set NCCL_DEBUG=INFO to see for what, or raise GroupOptions::timeout.");
    }
    timer.Reached(kPeriod) ? std::this_thread::sleep_for(kPeriod) : std::this_thread::yield();
  }
}

void WatchedNccl::Inspect() {
  while (!works_.empty() && works_.front().end.IsDone()) works_.pop_front();
  if (works_.empty()) return;
  communicator_->IsReady();  // Throws NCCL's asynchronous error.

  // The time that it spends behind the stream's other work does not count.
  Work& work = works_.front();
  if (!work.begun && !work.begin.IsDone()) return;
  if (!work.begun) work.begun.emplace();
  mesh_->CheckUsable();
  for (int rank = 0; rank < mesh_->size(); ++rank) {
    if (rank == mesh_->rank() || !mesh_->IsGone(rank)) continue;
    if (!work.deserted) work.deserted.emplace();
    if (!work.deserted->Reached(kGrace)) break;
    Fail(ErrorCode::kUnavailable, "The group lost rank ", mesh_->name(rank), " while rank ", rank_,
         " was in ", work.what, ". It ended, or dropped the group.");
  }
  if (work.begun->Reached(mesh_->timeout())) {
    Fail(ErrorCode::kExecutionTimeout, "Rank ", rank_, " waited ", mesh_->timeout().count(),
         " ms in ", work.what,
         " for a device that NCCL does not name. Check that no rank's stream "
         "is held up, or raise GroupOptions::timeout.");
  }
}

void WatchedNccl::Abort(const Error& error) {
  mesh_->Break(error.code(), error.what());
  try {
    if (!works_.empty()) mesh_->CheckUsable();
  } catch (const Error& first) {  // This may be another rank's, and the cause of `error`.
    failure_ = first;
    unreported_ = true;
  }
  communicator_.reset();
  works_.clear();
}

}  // namespace paddle_lite::distributed
