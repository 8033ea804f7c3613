#pragma once

#include "platform/place.h"

namespace paddle_lite::memory {

// Has a thread call TickIdleClock on the pool of a host place at each tick, for as long as that
// returns true. If no thread can be started, the next call tries again.
void WatchForIdleMemory(Place place) noexcept;

}  // namespace paddle_lite::memory
