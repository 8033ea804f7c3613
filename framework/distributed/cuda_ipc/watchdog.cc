#include "framework/distributed/cuda_ipc/watchdog.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <tuple>

#include "framework/distributed/group/announcement.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

using kernels::gpu::SignalStatus;

constexpr std::chrono::milliseconds kWatchInterval(20);

// A label's fields, above the kernel's own byte. The kind is stored plus one, so no label is zero.
constexpr int kKindShift = 8;
constexpr int kChannelShift = 16;
constexpr int kTimeoutShift = 24;
constexpr std::int64_t kLongestTimeoutMs = (std::int64_t{1} << 40) - 1;  // 34 years.

std::string Describe(std::uint64_t failure) {
  const std::uint64_t channel = failure >> kChannelShift & 0xFF;
  switch (static_cast<SignalKind>((failure >> kKindShift & 0xFF) - 1)) {
    case SignalKind::kPut:
      return StrCat("in PutSignal on channel ", channel);
    case SignalKind::kWait:
      return StrCat("in WaitSignal on channel ", channel);
    case SignalKind::kBarrier:
      return StrCat("in Barrier on channel ", channel);
    default:
      return StrCat("in ", NameOf(static_cast<Operation>(channel)));
  }
}

// Whether a kernel has given up. If so, the group is now closed.
bool CloseIfKernelFailed(LocalRanks& local, SignalStatus& status) {
  const std::uint64_t failure = std::atomic_ref(status.failure).load();
  if (failure == 0) return false;
  const int self = local.name(local.rank());
  const int other = local.name(static_cast<int>(failure & kernels::gpu::kRankBits));
  if ((failure & kernels::gpu::kTimedOut) != 0) {
    local.health().Close(ErrorCode::kExecutionTimeout,
                         StrCat("The device of rank ", self, " timed out after ",
                                failure >> kTimeoutShift, " ms waiting for rank ", other, " ",
                                Describe(failure), ". Check that rank, or raise the timeout."));
  } else {
    local.health().Close(
        ErrorCode::kUnavailable,
        StrCat("The device of rank ", self, " was waiting for rank ", other, " ", Describe(failure),
               ", but that rank has ended or dropped the group."));
  }
  return true;
}

std::optional<Error> ErrorIfClosed(const LocalRanks& local) {
  try {
    local.health().CheckOpen();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

}  // namespace

// The page that the kernels report in.
class KernelWatchdog::Failures final : public QueuedWorkStatus {
 public:
  explicit Failures(const std::shared_ptr<LocalRanks>& local)
      : QueuedWorkStatus(local->id()),
        local_(local),
        page_(MakeMemoryFile(PageSize()).get(), PageSize()) {}

  SignalStatus& status() const { return page_.As<SignalStatus>(); }

  bool HasFailed(std::uint64_t number) const override {
    if (std::atomic_ref(status().failure).load() == 0) return false;
    const std::uint64_t first =
        std::atomic_ref(status().first_failed[number % kernels::gpu::kFailureSlots]).load();
    return first != 0 && first <= number;
  }

  // The watchdog's thread calls it too, so the reason is known before the group goes.
  Error Why() override {
    const std::lock_guard lock(mutex_);
    if (const std::shared_ptr<LocalRanks> local = why_ ? nullptr : local_.lock()) {
      CloseIfKernelFailed(*local, status());
      why_ = ErrorIfClosed(*local);
    }
    return why_.value_or(Error(ErrorCode::kUnavailable, "The group is closed."));
  }

 private:
  const std::weak_ptr<LocalRanks> local_;
  const SharedSegment page_;
  std::mutex mutex_;
  std::optional<Error> why_;
};

// The device's view of that page. Ending it waits for the device; see Note [Frees and ranks].
class KernelWatchdog::DeviceMapping final : public PostponedCudaFree {
 public:
  DeviceMapping(std::shared_ptr<Failures> failures, int device)
      : failures_(std::move(failures)),
        device_(device),
        address_(cuda::MapHostMemory(device, &failures_->status(), PageSize())) {}
  DeviceMapping(const DeviceMapping&) = delete;
  DeviceMapping& operator=(const DeviceMapping&) = delete;
  ~DeviceMapping() override { cuda::UnmapHostMemory(device_, &failures_->status()); }

  SignalStatus* status() const { return static_cast<SignalStatus*>(address_); }

 private:
  const std::shared_ptr<Failures> failures_;
  const int device_;
  void* const address_;
};

std::shared_ptr<KernelWatchdog> KernelWatchdog::Of(const std::shared_ptr<LocalRanks>& local,
                                                   int device) {
  using Known = std::map<std::pair<const LocalRanks*, int>, std::weak_ptr<KernelWatchdog>>;
  static constinit Lazy<Known> lazy;
  Known& known = lazy.Get([] { return new Known; });
  std::unique_lock lock(ProcessMutex(ProcessLock::kLeaf));
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  if (std::shared_ptr<KernelWatchdog> found = known[{local.get(), device}].lock()) return found;
  // Only collective calls come here, so no other thread makes one for this group meanwhile.
  lock.unlock();
  auto made = std::make_shared<KernelWatchdog>(local, device);
  lock.lock();
  known[{local.get(), device}] = made;
  return made;
}

KernelWatchdog::KernelWatchdog(std::shared_ptr<LocalRanks> local, int device)
    : local_(std::move(local)),
      failures_(std::make_shared<Failures>(local_)),
      status_(&failures_->status()),
      mapping_(std::make_unique<DeviceMapping>(failures_, device)) {
  const auto run = [](void* self) -> void* {
    static_cast<KernelWatchdog*>(self)->Watch();
    return nullptr;
  };
  const int status = StartThread(watcher_->thread, run, this);
  if (status != 0) FailWithErrno(status, "Cannot start the thread that watches the device");
}

KernelWatchdog::~KernelWatchdog() {
  if (cuda::LostToFork()) {
    std::ignore = watcher_.release();
    return;
  }
  {
    const std::lock_guard lock(watcher_->mutex);
    watcher_->done = true;
  }
  watcher_->wake.notify_one();
  pthread_join(watcher_->thread, nullptr);
  PostponedCudaFree::Add(std::move(mapping_));
}

kernels::gpu::SignalPlan KernelWatchdog::Plan(SignalKind kind, int channel,
                                              std::chrono::milliseconds timeout) {
  CloseIfKernelFailed(*local_, *status_);
  local_->health().CheckOpen();
  const std::uint64_t ms = std::clamp<std::int64_t>(timeout.count(), 0, kLongestTimeoutMs);
  kernels::gpu::SignalPlan plan = {};
  plan.timeout_ns = ms * 1'000'000;
  plan.status = mapping_->status();
  plan.label = (static_cast<std::uint64_t>(kind) + 1) << kKindShift |
               static_cast<std::uint64_t>(channel) << kChannelShift | ms << kTimeoutShift;
  plan.number = ++plans_;
  return plan;
}

WorkOutcome KernelWatchdog::OutcomeOf(const kernels::gpu::SignalPlan& plan,
                                      const Stream& stream) const {
  return WorkOutcome::OfLast(failures_, plan.number, TimelineOf(stream));
}

const SignalStatus* KernelWatchdog::device_status() const { return mapping_->status(); }

void KernelWatchdog::Watch() {
  WatchThread& watcher = *watcher_;
  std::unique_lock lock(watcher.mutex);
  WaitTimer running;
  for (bool done = false; !done;) {
    done = watcher.wake.wait_for(lock, kWatchInterval, [&] { return watcher.done; });
    std::atomic_ref(status_->host_time_ns).store(running.Elapsed().count());
    const bool closed =
        CloseIfKernelFailed(*local_, *status_) || ErrorIfClosed(*local_).has_value();
    for (int rank = 0; rank < local_->size(); ++rank) {
      if (closed || local_->health().IsGone(rank)) std::atomic_ref(status_->stop[rank]).store(1);
    }
    if (!closed) continue;
    failures_->Why();
    return;
  }
}

}  // namespace paddle_lite::distributed
