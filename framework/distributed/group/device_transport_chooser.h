#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "framework/distributed/group/transport.h"

namespace paddle_lite::distributed {

class Group;

// Chooses what serves a group's device tensors, and keeps its transport.
class DeviceTransportChooser {
 public:
  // Throws if nothing can serve `place`, a device. Connect may still fall back. Thread-safe.
  CollectiveBackend Choose(const Group& group, Place place) const;

  // Makes the transport, unless there is one, and `place` is then this rank's device. Collective,
  // after the ranks have agreed on a call. If a rank fails, all throw.
  void Connect(Group& group, Place place);

  // Nothing before Connect.
  std::optional<Place> place() const { return place_; }
  // After Connect.
  DeviceTransport& transport() { return *transport_; }

 private:
  std::unique_ptr<DeviceTransport> transport_;
  std::optional<Place> place_;
  std::atomic<bool> fell_back_to_nccl_ = false;  // The ranks' devices cannot share memory.
};

}  // namespace paddle_lite::distributed
