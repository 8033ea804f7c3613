#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "framework/distributed/local/local_ranks.h"
#include "framework/kernels/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

enum class SignalKind : std::uint8_t { kPut, kWait, kBarrier, kCollective };

// The host's side of a group's spinning kernels. Its thread stops them when a rank is gone or the
// group is closed, and closes the group when one gives up. That thread never calls CUDA, where it
// could block behind the kernel that it has to stop.
class KernelWatchdog {
 public:
  // The one that the local ranks' kernels on `device` share.
  static std::shared_ptr<KernelWatchdog> Of(const std::shared_ptr<LocalRanks>& local, int device);

  KernelWatchdog(std::shared_ptr<LocalRanks> local, int device);
  // The kernels must have ended.
  ~KernelWatchdog();

  // A plan with no steps, whose failure this will explain. Throws if the group is closed. For
  // kCollective, `channel` is the Operation.
  kernels::gpu::SignalPlan Plan(SignalKind kind, int channel, std::chrono::milliseconds timeout);
  // Of the kernel that was just queued on `stream` with `plan`.
  WorkOutcome OutcomeOf(const kernels::gpu::SignalPlan& plan, const Stream& stream) const;
  const kernels::gpu::SignalStatus* device_status() const;

 private:
  // A forked child can neither join the thread nor destroy what it waits on.
  struct WatchThread {
    std::mutex mutex;
    std::condition_variable wake;
    bool done = false;
    pthread_t thread{};
  };

  class Failures;
  class DeviceMapping;

  void Watch();

  const std::shared_ptr<LocalRanks> local_;
  const std::shared_ptr<Failures> failures_;
  kernels::gpu::SignalStatus* const status_;
  std::unique_ptr<DeviceMapping> mapping_;
  std::unique_ptr<WatchThread> watcher_ = std::make_unique<WatchThread>();
  std::atomic<std::uint64_t> plans_ = 0;
};

}  // namespace paddle_lite::distributed
