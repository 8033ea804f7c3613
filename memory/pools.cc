#include "memory/pools.h"

#include <utility>

#include "memory/pool/pool_registry.h"

namespace paddle_lite::memory {

Stats GetStats(Place place) { return PoolOf(place).GetStats(); }

std::size_t Used(Place place) { return GetStats(place).allocated; }

void ResetPeaks(Place place) { PoolOf(place).ResetPeaks(); }

std::size_t Release(Place place) { return PoolOf(place).Release(); }

void SetLimit(Place place, std::size_t bytes) { PoolOf(place).SetLimit({bytes, kSetByCall}); }

void SetOutOfMemoryCallback(Place place, OutOfMemoryCallback callback) {
  PoolOf(place).SetOutOfMemoryCallback(std::move(callback));
}

}  // namespace paddle_lite::memory
