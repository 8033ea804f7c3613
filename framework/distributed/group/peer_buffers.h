#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "framework/distributed/local/local_ranks.h"
#include "framework/tensor/internal.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

// One rendezvous: the ranks' buffers as this process maps them, and their signals. Thread-safe.
class PeerBuffers {
 public:
  // A checked wait or put. On a device it is queued on `stream`.
  struct Signal {
    int rank;  // The other one. A barrier has none.
    int channel;
    std::chrono::milliseconds timeout;
    const Stream& stream;
  };

  virtual ~PeerBuffers() = default;
  // On the host they have finished when they return, and give no outcome.
  virtual WorkOutcome Put(const Signal& signal) = 0;
  virtual WorkOutcome Wait(const Signal& signal) = 0;
  virtual WorkOutcome Barrier(const Signal& signal) = 0;
  // Sets `multicast`. Collective, and only for a device. If a rank fails, all throw.
  virtual void ConnectMulticast() {}

  std::shared_ptr<LocalRanks> local;
  std::uint64_t id = 0;          // The same on every rank, and unique in the group.
  std::vector<std::byte*> data;  // By rank.
  // By rank, and null for this one. Each keeps its own mapping alive.
  std::vector<std::shared_ptr<Storage>> storages;
  std::atomic<std::byte*> multicast = nullptr;  // The address of all the buffers at once.
};

// Where the one block of a symmetric tensor comes from, and how other ranks get at it. The pool
// keeps it until it has freed the block.
class SymmetricSource : public memory::SystemAllocator {
 public:
  // Collective among `local`, whose ranks have agreed on the size. Fills `data` and `storages`. If
  // a rank fails, all throw.
  virtual std::shared_ptr<PeerBuffers> Share(const std::shared_ptr<LocalRanks>& local,
                                             Storage& own) = 0;
};

std::shared_ptr<SymmetricSource> MakeHostSource();
std::shared_ptr<SymmetricSource> MakeDeviceSource(int device);

// What makes a Storage symmetric.
struct SymmetricState : std::enable_shared_from_this<SymmetricState> {
  std::shared_ptr<SymmetricSource> source;
  std::mutex mutex;
  std::map<const LocalRanks*, std::shared_ptr<PeerBuffers>> by_group;
};

std::shared_ptr<Storage> MakeSymmetricStorage(Place place, std::size_t bytes);

// Null unless the storage is from MakeSymmetricStorage.
inline SymmetricState* SymmetricStateOf(const Storage& storage) {
  if (storage.role() != StorageRole::kSymmetric) return nullptr;
  return static_cast<SymmetricState*>(storage.attachment());
}

// A group's record of the storages that it has met. A rendezvous ends with its storage or its
// group, whichever goes first, unless a SymmetricMemory still has it.
class CompletedRendezvous {
 public:
  CompletedRendezvous() = default;
  ~CompletedRendezvous();
  CompletedRendezvous(const CompletedRendezvous&) = delete;
  CompletedRendezvous& operator=(const CompletedRendezvous&) = delete;

  // Gives `peers` its id, and lets FindRendezvous find it.
  void Add(SymmetricState& state, std::shared_ptr<PeerBuffers> peers);

 private:
  struct Entry {
    std::weak_ptr<SymmetricState> state;
    const LocalRanks* local;
  };

  const int fork_depth_ = ForkDepth();
  std::vector<Entry> entries_;
  std::uint64_t count_ = 0;
};

// The rendezvous of `storage` among `local`, or null.
std::shared_ptr<PeerBuffers> FindRendezvous(const Storage& storage, const LocalRanks& local);

}  // namespace paddle_lite::distributed
