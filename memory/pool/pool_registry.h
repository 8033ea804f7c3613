#pragma once

#include <array>
#include <atomic>

#include "memory/pool/pool.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

extern constinit std::array<std::atomic<Pool*>, kPoolSlots> pools;

Pool& MakePool(Place place);

// The process's pool for `place`, made at first use and never destroyed.
inline Pool& PoolOf(Place place) {
  RefreshFlags();
  const bool exists = place.device() < cuda::kMaxDevices;
  Pool* pool = exists ? pools[SlotOf(place)].load(std::memory_order_acquire) : nullptr;
  return pool != nullptr ? *pool : MakePool(place);
}

}  // namespace paddle_lite::memory
