// Which arena a thread's allocations go into.
#pragma once

#include <memory>
#include <utility>

#include "memory/arena.h"
#include "platform/place.h"

namespace paddle_lite::memory {

class PoolArena;

// What the copies of an Arena share.
struct ArenaHandle {
  explicit ArenaHandle(Place its_place);
  ~ArenaHandle();
  ArenaHandle(const ArenaHandle&) = delete;
  ArenaHandle& operator=(const ArenaHandle&) = delete;

  const Place place;
  PoolArena& arena;
};

struct ArenaAccess {
  static PoolArena& Of(const Arena& arena) { return arena.handle_->arena; }
};

// One entry of a thread's stack. With no handle it stands for every pool's own arena.
struct ArenaChoice {
  std::shared_ptr<ArenaHandle> handle;
  ArenaChoice* outer = nullptr;
};

extern constinit thread_local ArenaChoice* this_thread_arenas
    __attribute__((tls_model("initial-exec")));

// Null for the pool's own.
inline PoolArena* ChosenArena(Place place) {
  for (const ArenaChoice* choice = this_thread_arenas;
       choice != nullptr && choice->handle != nullptr; choice = choice->outer) {
    if (choice->handle->place == place) return &choice->handle->arena;
  }
  return nullptr;
}

// For the library's own lasting buffers, which have to work while the application's arenas sleep.
class OutsideArenas {
 public:
  OutsideArenas() : choice_{nullptr, std::exchange(this_thread_arenas, &choice_)} {}
  ~OutsideArenas();
  OutsideArenas(const OutsideArenas&) = delete;
  OutsideArenas& operator=(const OutsideArenas&) = delete;

 private:
  ArenaChoice choice_;
};

}  // namespace paddle_lite::memory
