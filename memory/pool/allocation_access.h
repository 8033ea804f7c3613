// The library's own ways to allocate.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "memory/allocation.h"
#include "memory/pool/arena_choice.h"
#include "memory/pool/block.h"
#include "memory/pool/request.h"
#include "memory/pool/sleep_gate.h"
#include "memory/pool/thread_cache.h"
#include "memory/system/system_allocator.h"

namespace paddle_lite::memory {

struct AllocationAccess {
  static Allocation Adopt(CachedBlock block, std::size_t bytes, Place place,
                          std::size_t size_class) {
    return Allocation({block.ptr, bytes, static_cast<std::size_t>(SlotOf(place)),
                       static_cast<std::uint8_t>(size_class), block.block});
  }
  static Allocation Adopt(Block* block, std::size_t bytes, Place place,
                          std::size_t size_class = Block::kUncached) {
    return Adopt({block, block == nullptr ? nullptr : block->ptr}, bytes, place, size_class);
  }
  static Block* BlockOf(const Allocation& allocation) { return allocation.fields_.block; }
  // For a caller that adds to its uses.
  static Block* BlockToUse(const Allocation& allocation) {
    allocation.fields_.size_class = Block::kUncached;
    return allocation.fields_.block;
  }
};

// Alloc for an owner that tracks use itself. No use is declared, not even by `stream`, which is
// null for the context's. The owner starts from ReadyPoint and ends with AddUse.
Allocation AllocUndeclared(Place place, std::size_t bytes, const Stream* stream);

// Where a block was, so that a later one can take its place.
struct BlockSite {
  std::weak_ptr<ArenaHandle> arena;
  const std::byte* address = nullptr;
  std::size_t age = 0;  // Of the arena.
};
BlockSite SiteOf(const Allocation& allocation) noexcept;
// AllocUndeclared in that arena, unless the thread has chosen one, and at that address if it is
// free.
Allocation AllocAt(Place place, std::size_t bytes, const Stream* stream, const BlockSite& site);

// A block of `arena` that no stream still touches, as cudaMalloc gives.
Allocation AllocForAnyStream(const Arena& arena, std::size_t bytes);

// For a graph's temporaries, which its launches touch after their blocks were freed: none of the
// device arena's pages go back until `point` is done. With an open ticket, that is until the next
// call.
void KeepPagesUntil(const Arena& arena, StreamPoint point) noexcept;

// Gives the system the arena's idle memory until it holds at most `bytes`, as far as its live
// blocks allow. It may wait for the streams of freed blocks. The arena never sleeps.
void ShrinkArena(const Arena& arena, std::size_t bytes);

// AllocUndeclared in such an arena. If that has to grow, it first shrinks so as to end up within
// `most_held`. Only with kTry can the result be empty.
std::optional<Allocation> AllocWithin(const Arena& arena, std::size_t bytes, std::size_t most_held,
                                      const Stream& stream, AllocEffort effort);

// A block of its own from `source`.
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

// Host memory of no arena, if it can be had without waiting for a stream or calling the
// application.
std::optional<Allocation> TryAlloc(Place place, std::size_t bytes);

inline bool HasArenas() { return arena_count.load(std::memory_order_relaxed) > 0; }
inline bool HasSleepers() { return sleeper_count.load(std::memory_order_relaxed) > 0; }

// How often the block's arena has dropped its contents.
std::uint64_t DiscardsOf(const Allocation& allocation) noexcept;

// Both throw if the memory is in an arena that is asleep. With the first, the arena does not sleep
// until the result is gone.
SleepGate::Use KeepAwake(const Allocation& allocation);
void RefuseAsleep(Place place, const void* address);

}  // namespace paddle_lite::memory
