#include "framework/distributed/group/peer_buffers.h"

#include <utility>

namespace paddle_lite::distributed {

RendezvousList::~RendezvousList() {
  if (ForkDepth() != fork_depth_) return;  // A thread that the child lacks may hold a mutex.
  for (const Entry& entry : entries_) {
    const std::shared_ptr<SymmetricState> state = entry.state.lock();
    if (state == nullptr) continue;
    std::unique_lock lock(state->mutex);
    const auto rendezvous = state->by_group.extract(entry.local);
    lock.unlock();  // Its end may wait for the device.
  }
}

void RendezvousList::Add(SymmetricState& state, std::shared_ptr<PeerBuffers> peers) {
  const LocalRanks* const local = peers->local.get();
  std::erase_if(entries_, [](const Entry& entry) { return entry.state.expired(); });
  entries_.push_back({state.weak_from_this(), local});
  const std::lock_guard lock(state.mutex);
  state.by_group[local] = std::move(peers);
}

}  // namespace paddle_lite::distributed
