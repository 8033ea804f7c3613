// Tells AddressSanitizer which pooled bytes are live. The symbols are weak, so this works whenever
// the application is built with it, whether or not the library is.
#pragma once

#include <cstddef>

#include "platform/internal.h"

extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*,
                                                                           std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                             std::size_t);
}

namespace paddle_lite::memory {

inline bool HasAddressSanitizer() { return &__asan_poison_memory_region != nullptr; }

// Both need HasAddressSanitizer.
inline void Poison(Region region) { __asan_poison_memory_region(region.ptr, region.size); }
inline void Unpoison(Region region) { __asan_unpoison_memory_region(region.ptr, region.size); }

}  // namespace paddle_lite::memory
