#pragma once

#include <memory>

#include "framework/distributed/cuda_ipc/signal_pads.h"

namespace paddle_lite::distributed {

// The PeerBuffers of every rendezvous on a device.
class DevicePeerBuffers final : public PeerBuffers {
 public:
  DevicePeerBuffers(const std::shared_ptr<LocalRanks>& ranks, int device) : pads(ranks, device) {}

  WorkOutcome Put(const Signal& signal) override { return pads.Put(signal); }
  WorkOutcome Wait(const Signal& signal) override { return pads.Wait(signal); }
  WorkOutcome Barrier(const Signal& signal) override { return pads.Barrier(signal); }

  SignalPads pads;
};

}  // namespace paddle_lite::distributed
