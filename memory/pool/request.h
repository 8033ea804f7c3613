#pragma once

#include <cstddef>
#include <memory>

#include "memory/system/system_allocator.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

class PoolArena;

// How far an allocation goes once the pool is full.
enum class AllocEffort {
  kInsist,  // It gives memory back, waits for streams, asks the application, and then throws.
  kTry,     // It returns null rather than do any of those.
};

// Which part of the system had no memory for a request that the limit had room for.
enum class RefusedBy { kNone, kPages, kAllocator };

// One call's need of memory.
struct Request {
  std::size_t bytes = 0;             // As asked, and not 0.
  const Timeline* stream = nullptr;  // Null for a block that no stream may still touch.
  AllocEffort effort = AllocEffort::kInsist;
  bool may_grow = true;  // Otherwise only memory that the arena has serves, and `effort` is kTry.
  PoolArena* arena = nullptr;          // Null for the pool's own.
  const std::byte* address = nullptr;  // Where the block should be, if that is free.
  std::size_t site_age = 0;            // The arena's age when a block was last there.
  const std::shared_ptr<SystemAllocator>* direct = nullptr;  // Its source, to bypass the arenas.

  // The pool fills these in.
  std::size_t size = 0;  // Rounded.
  RefusedBy refused_by = RefusedBy::kNone;
};

}  // namespace paddle_lite::memory
