// The library's own ways to allocate.
#pragma once

#include <optional>
#include <vector>

#include "memory/allocation.h"
#include "memory/pool/block.h"

namespace paddle_lite::memory {

struct AllocationAccess {
  static Allocation Adopt(Block* block, std::size_t bytes, Place place) {
    return {block == nullptr ? nullptr : block->ptr, bytes, block, place};
  }
  static Block* BlockOf(const Allocation& allocation) { return allocation.block_; }
};

// Alloc for an owner that tracks use itself. No use is declared, not even by `stream`, which is
// null for the context's. The owner starts from ReadyPoint and ends with AddUse.
Allocation AllocUndeclared(Place place, std::size_t bytes, const Stream* stream);

// The same, as a block of its own from `source`.
Allocation AllocFrom(Place place, std::size_t bytes,
                     const std::shared_ptr<SystemAllocator>& source);

// Work from the block's earlier life that may still touch it.
StreamPoint ReadyPoint(const Allocation& allocation);

// Keeps the block from reuse until `use` is done.
void AddUse(const Allocation& allocation, const StreamPoint& use);

// The list that AddUse appends to, or null for no bytes. An owner that calls AddUse from its
// destructor reserves room there beforehand.
inline std::vector<StreamPoint>* UsesOf(const Allocation& allocation) {
  Block* block = AllocationAccess::BlockOf(allocation);
  return block == nullptr ? nullptr : &block->uses;
}

// Host memory, if it can be had without waiting for a stream or calling the application.
std::optional<Allocation> TryAlloc(Place place, std::size_t bytes);

}  // namespace paddle_lite::memory
