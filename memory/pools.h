// Watching and steering the pool of a place. Everything here is thread-safe.
#pragma once

#include <cstddef>
#include <functional>

#include "../platform/export.h"
#include "../platform/place.h"

namespace paddle_lite::memory {

// In bytes, but for the count.
struct Stats {
  // Live blocks, at their rounded sizes. Exact while no other thread allocates or frees.
  std::size_t allocated = 0;
  // All that the pool holds: live, cached, free and not yet reusable. Never above the limit.
  std::size_t reserved = 0;
  // May fall short by 1/256 of the limit or 64 MiB, whichever is less.
  std::size_t peak_allocated = 0;
  std::size_t peak_reserved = 0;
  std::size_t limit = 0;
  // How many mappings, handles and chunks the pool has taken from the system.
  std::size_t system_allocations = 0;

  // What the reserved bytes of a host place are. Only `cuda_pinned` speeds up transfers.
  std::size_t cuda_pinned = 0;
  std::size_t mlocked = 0;
  std::size_t pageable = 0;
};

PADDLE_LITE_API Stats GetStats(Place place);

// GetStats(place).allocated.
PADDLE_LITE_API std::size_t Used(Place place);

// Lowers both peaks to their present values.
PADDLE_LITE_API void ResetPeaks(Place place);

// Returns the pages and chunks that hold no live block to the system, and reports their bytes. It
// leaves a block that a stream may still touch.
PADDLE_LITE_API std::size_t Release(Place place);

// Bounds the reserved bytes from now on, 0 meaning none at all, until the next SetLimit or a
// SetFlag of the place's limit. Throws kPreconditionNotMet, keeping the old limit, if live blocks
// hold more.
PADDLE_LITE_API void SetLimit(Place place, std::size_t bytes);

struct OutOfMemory {
  Place place;
  std::size_t bytes = 0;
  // The limit had room, but the system or the device did not.
  bool refused_by_system = false;
};

// Called on the allocating thread, with no lock held, when the pool has tried everything else. It
// may free memory or raise the limit, and returns true to be called again if that was not enough.
// After 64 calls in a row that made no room in the pool, the allocation fails anyway. An allocation
// inside it does not call it again.
using OutOfMemoryCallback = std::function<bool(const OutOfMemory& event)>;

// Replaces the place's callback. An empty one removes it.
PADDLE_LITE_API void SetOutOfMemoryCallback(Place place, OutOfMemoryCallback callback);

}  // namespace paddle_lite::memory
