#pragma once

#include <memory_resource>

#include "../platform/export.h"
#include "../platform/place.h"

namespace paddle_lite::memory {

// The pool of a host place, for std::pmr containers. The result is thread-safe and is never
// destroyed. It serves any alignment, takes nothing from an Arena, and throws kResourceExhausted
// where Alloc would. It knows of no stream, so wait for those that use the memory before freeing
// it.
//
// Throws kInvalidArgument for a device.
PADDLE_LITE_API std::pmr::memory_resource* Resource(Place place);

}  // namespace paddle_lite::memory
