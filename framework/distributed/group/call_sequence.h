#pragma once

#include <cstdint>
#include <memory>

#include "platform/stream.h"

namespace paddle_lite::distributed {

// A group's latest call that took a position in its stream's order.
struct LastQueued {
  std::uint64_t id = 0;
  const Timeline* stream = nullptr;
  std::uint64_t position = 0;
};

// Numbers a group's collectives on a device, alike on every rank. See Note [Stream order].
class CallSequence {
 public:
  bool started() const { return last_ != nullptr; }
  // The result follows the latest call for as long as the group lives.
  std::weak_ptr<const LastQueued> Start(std::uint64_t first_id) {
    next_id_ = first_id;
    last_ = std::make_shared<LastQueued>();
    return last_;
  }

  std::uint64_t next_id() const { return next_id_; }
  // Needs the lock under which other threads read the result of Start.
  void Advance(const LastQueued& call) {
    ++next_id_;
    *last_ = call;
  }

 private:
  std::shared_ptr<LastQueued> last_;
  std::uint64_t next_id_ = 0;
};

}  // namespace paddle_lite::distributed
