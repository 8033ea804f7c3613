#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "framework/distributed/cuda_ipc/shared_block.h"
#include "framework/distributed/cuda_ipc/watchdog.h"
#include "framework/distributed/group/announcement.h"
#include "framework/distributed/group/peer_buffers.h"
#include "framework/distributed/symmetric_memory.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

// Counters on each rank's device, and the kernels that signal through them. They need only loads
// and stores, since devices joined by PCIe may have no atomics on each other's memory. Thread-safe.
class SignalPads {
 public:
  // Collective. If a rank fails, all throw.
  SignalPads(const std::shared_ptr<LocalRanks>& local, int device);
  // Waits for the kernels, which their timeouts bound, and for the work given to WaitForAtEnd.
  ~SignalPads();

  WorkOutcome Put(const PeerBuffers::Signal& signal);
  WorkOutcome Wait(const PeerBuffers::Signal& signal);
  WorkOutcome Barrier(const PeerBuffers::Signal& signal);
  // A barrier on channel 0 that is a step of `operation`.
  WorkOutcome BarrierIn(Operation operation, const Stream& stream);

  // On the device. A kernel can see there whether a wait before it gave up.
  const kernels::gpu::SignalStatus* status() const { return watchdog_->device_status(); }

  // Makes the destructor wait for the work that `stream` has now.
  void WaitForAtEnd(const Stream& stream);

 private:
  // By channel, and then by the other rank.
  using Counters =
      std::array<std::array<std::uint32_t, kernels::gpu::kMaxRanks>, SymmetricMemory::kChannels>;
  struct Pad {
    Counters put;      // The signals that have come to the pad's rank.
    Counters taken;    // Those that it has awaited.
    Counters arrived;  // The barriers that the others have reached.
  };
  struct Channel {
    std::array<std::uint32_t, kernels::gpu::kMaxRanks> puts = {};
    std::array<std::uint32_t, kernels::gpu::kMaxRanks> waits = {};
    std::uint32_t barriers = 0;
    StreamPoint last_barrier;
  };

  static WorkOutcome ForApplication(WorkOutcome queued, const Stream& stream);
  WorkOutcome Meet(kernels::gpu::SignalPlan plan, int channel, const Stream& stream);
  // Queues `plan` with the value after `count`, and counts it. Needs mutex_.
  WorkOutcome Queue(kernels::gpu::SignalPlan& plan, std::uint32_t& count, const Stream& stream);

  const std::shared_ptr<LocalRanks> local_;
  std::shared_ptr<KernelWatchdog> watchdog_;
  std::unique_ptr<SharedBlock> block_;
  std::vector<std::shared_ptr<Storage>> mappings_;
  std::vector<Pad*> pads_;  // By rank, on the devices.

  std::recursive_mutex mutex_;
  std::array<Channel, SymmetricMemory::kChannels> channels_;  // What this rank has queued.
  std::vector<StreamPoint> in_flight_;
};

}  // namespace paddle_lite::distributed
