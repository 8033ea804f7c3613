#include "framework/distributed/ipc/watchdog.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <tuple>

#include "framework/distributed/announcement.h"
#include "platform/cuda/ipc.h"
#include "platform/cuda/runtime.h"
#include "platform/fail.h"
#include "platform/fork.h"
#include "platform/machine.h"
#include "platform/wait_timer.h"

namespace paddle_lite::distributed {
namespace {

using kernels::gpu::SignalStatus;

constexpr std::chrono::milliseconds kPatrolInterval(20);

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

}  // namespace

std::shared_ptr<Watchdog> Watchdog::Of(const std::shared_ptr<Mesh>& mesh, int device) {
  using Known = std::map<std::pair<const Mesh*, int>, std::weak_ptr<Watchdog>>;
  static constinit Lazy<Known> lazy;
  Known& known = lazy.Get([] { return new Known; });
  std::unique_lock lock(ProcessMutex(ProcessLock::kLeaf));
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  if (std::shared_ptr<Watchdog> found = known[{mesh.get(), device}].lock()) return found;
  // Only collective calls come here, so no other thread makes one for this mesh meanwhile.
  lock.unlock();
  auto made = std::make_shared<Watchdog>(mesh, device);
  lock.lock();
  known[{mesh.get(), device}] = made;
  return made;
}

Watchdog::Watchdog(std::shared_ptr<Mesh> mesh, int device)
    : mesh_(std::move(mesh)),
      device_(device),
      page_(MakeMemoryFile(PageSize()).get(), PageSize()),
      status_(&page_.As<SignalStatus>()),
      status_on_device_(cuda::MapHostMemory(device, status_, PageSize())) {
  patrol_->thread = std::thread([this, &patrol = *patrol_] { Watch(patrol); });
  AddFailureProbe(*this);
}

Watchdog::~Watchdog() {
  if (cuda::LostToFork()) {
    std::ignore = patrol_.release();
    return;
  }
  RemoveFailureProbe(*this);
  {
    const std::lock_guard lock(patrol_->mutex);
    patrol_->done = true;
  }
  patrol_->wake.notify_one();
  patrol_->thread.join();
  cuda::UnmapHostMemory(device_, status_);
}

kernels::gpu::SignalPlan Watchdog::Plan(SignalKind kind, int channel,
                                        std::chrono::milliseconds timeout) {
  BreakIfFailed();
  mesh_->CheckUsable();
  const std::uint64_t ms = std::clamp<std::int64_t>(timeout.count(), 0, kLongestTimeoutMs);
  kernels::gpu::SignalPlan plan = {};
  plan.timeout_ns = ms * 1'000'000;
  plan.status = static_cast<SignalStatus*>(status_on_device_);
  plan.label = (static_cast<std::uint64_t>(kind) + 1) << kKindShift |
               static_cast<std::uint64_t>(channel) << kChannelShift | ms << kTimeoutShift;
  return plan;
}

std::optional<Error> Watchdog::Take() {
  if (taken_ || !BreakIfFailed()) return std::nullopt;
  taken_ = true;
  return WhyBroken();
}

bool Watchdog::BreakIfFailed() {
  const std::uint64_t failure = std::atomic_ref(status_->failure).load();
  if (failure == 0) return false;
  const int self = mesh_->name(mesh_->rank());
  const int other = mesh_->name(static_cast<int>(failure & kernels::gpu::kRankBits));
  if ((failure & kernels::gpu::kTimedOut) != 0) {
    mesh_->Break(ErrorCode::kExecutionTimeout,
                 StrCat("The device of rank ", self, " timed out after ", failure >> kTimeoutShift,
                        " ms waiting for rank ", other, " ", Describe(failure),
                        ". Check that rank, or raise the timeout."));
  } else {
    mesh_->Break(ErrorCode::kUnavailable,
                 StrCat("The device of rank ", self, " was waiting for rank ", other, " ",
                        Describe(failure), ", but that rank has ended or dropped the group."));
  }
  return true;
}

std::optional<Error> Watchdog::WhyBroken() const {
  try {
    mesh_->CheckUsable();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

void Watchdog::Watch(Patrol& patrol) {
  std::unique_lock lock(patrol.mutex);
  WaitTimer running;
  while (!patrol.wake.wait_for(lock, kPatrolInterval, [&] { return patrol.done; })) {
    std::atomic_ref(status_->host_time_ns).store(running.Elapsed().count());
    const bool broken = BreakIfFailed() || WhyBroken().has_value();
    for (int rank = 0; rank < mesh_->size(); ++rank) {
      if (broken || mesh_->IsGone(rank)) std::atomic_ref(status_->stop[rank]).store(1);
    }
    if (broken) return;
  }
}

}  // namespace paddle_lite::distributed
