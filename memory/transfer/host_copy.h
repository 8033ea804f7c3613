#pragma once

#include <cstddef>

#include "platform/internal.h"

namespace paddle_lite::memory {

// Below this, handing half of a copy to another core costs more than it saves.
inline constexpr std::size_t kLeastParallelCopy = 2 * kMiB;

// memmove, on several threads when large, and past the cache when it would not fit there.
void HostCopy(void* dst, const void* src, std::size_t bytes);

// memcpy with non-temporal stores, which neither read the destination nor push anything out of the
// cache. The thread calls StreamFence before anybody else reads the destination.
void StreamCopy(void* dst, const void* src, std::size_t bytes);
void StreamFence();

}  // namespace paddle_lite::memory
