#include "framework/distributed/group/peer_buffers.h"

#include <utility>

#include "memory/internal.h"

namespace paddle_lite::distributed {

std::shared_ptr<Storage> MakeSymmetricStorage(Place place, std::size_t bytes) {
  auto state = std::make_shared<SymmetricState>();
  state->source = is_gpu_place(place) ? MakeDeviceSource(place.device()) : MakeHostSource();
  auto storage = std::make_shared<Storage>(memory::AllocFrom(place, bytes, state->source));
  storage->Attach(StorageRole::kSymmetric, std::move(state));
  return storage;
}

std::shared_ptr<PeerBuffers> FindRendezvous(const Storage& storage, const LocalRanks& local) {
  SymmetricState* state = SymmetricStateOf(storage);
  if (state == nullptr) return nullptr;
  const std::lock_guard lock(state->mutex);
  const auto found = state->by_group.find(&local);
  return found == state->by_group.end() ? nullptr : found->second;
}

CompletedRendezvous::~CompletedRendezvous() {
  if (ForkDepth() != fork_depth_) return;  // A thread that the child lacks may hold a mutex.
  for (const Entry& entry : entries_) {
    const std::shared_ptr<SymmetricState> state = entry.state.lock();
    if (state == nullptr) continue;
    std::unique_lock lock(state->mutex);
    const auto rendezvous = state->by_group.extract(entry.local);
    lock.unlock();  // Its end may wait for the device.
  }
}

void CompletedRendezvous::Add(SymmetricState& state, std::shared_ptr<PeerBuffers> peers) {
  peers->id = ++count_;
  const LocalRanks* const local = peers->local.get();
  std::erase_if(entries_, [](const Entry& entry) { return entry.state.expired(); });
  entries_.push_back({state.weak_from_this(), local});
  const std::lock_guard lock(state.mutex);
  state.by_group[local] = std::move(peers);
}

}  // namespace paddle_lite::distributed
