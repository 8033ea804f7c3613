#pragma once

#include <memory>
#include <utility>

#include "framework/distributed/cuda_ipc/signal_pads.h"

namespace paddle_lite::distributed {

// The PeerBuffers of every rendezvous on a device.
class DevicePeerBuffers final : public PeerBuffers {
 public:
  // `own` has this rank's buffer, or is null if legacy IPC shares that.
  DevicePeerBuffers(const std::shared_ptr<LocalRanks>& ranks, int device,
                    std::shared_ptr<const cuda::SharedMapping> own)
      : device_(device), own_(std::move(own)), pads_(ranks, device) {}

  WorkOutcome Put(const Signal& signal) override { return pads_.Put(signal); }
  WorkOutcome Wait(const Signal& signal) override { return pads_.Wait(signal); }
  WorkOutcome Barrier(const Signal& signal) override { return pads_.Barrier(signal); }
  void ConnectMulticast() override;

  SignalPads& pads() { return pads_; }

 private:
  void CheckCanMulticast() const;

  const int device_;
  const std::shared_ptr<const cuda::SharedMapping> own_;
  std::shared_ptr<cuda::SharedMapping> multicast_object_;
  SignalPads pads_;  // Last, so that it waits for the work before the mappings go.
};

}  // namespace paddle_lite::distributed
