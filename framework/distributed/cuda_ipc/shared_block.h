#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "framework/distributed/local/local_ranks.h"
#include "framework/tensor/internal.h"

namespace paddle_lite::distributed {

// One cudaMalloc that other ranks may map, rounded up so that they see nothing else. Thread-safe.
//
// CUDA forbids freeing it while they do, and waiting for them could last for ever. So a block that
// is still mapped outlives this object, as a PostponedCudaFree.
class SharedBlock {
 public:
  // Null if the device has no room.
  static std::unique_ptr<SharedBlock> TryMake(int device, std::size_t bytes);
  // Throws instead.
  static std::unique_ptr<SharedBlock> Make(int device, std::size_t bytes);
  // This process's own work on it must be done.
  ~SharedBlock();

  std::byte* data() const;

  // Collective. Exports `bytes` at `start`, which lie in the block `own`, and returns what the
  // others exported, by rank. That is null for this rank, and for one whose `own` is null. If a
  // rank fails, all throw.
  static std::vector<std::shared_ptr<Storage>> Share(LocalRanks& local, int device,
                                                     SharedBlock* own, std::byte* start,
                                                     std::size_t bytes);

 private:
  struct Memory;

  explicit SharedBlock(int device);

  std::mutex mutex_;
  std::unique_ptr<Memory> memory_;
};

}  // namespace paddle_lite::distributed
