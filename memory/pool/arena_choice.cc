#include "memory/pool/arena_choice.h"

#include "memory/pool/pool_registry.h"

namespace paddle_lite::memory {
namespace {

// Choices may end in any order. False if it is another thread's, which still points to it.
bool Unlink(const ArenaChoice* choice) {
  for (ArenaChoice** link = &this_thread_arenas; *link != nullptr; link = &(*link)->outer) {
    if (*link != choice) continue;
    *link = choice->outer;
    return true;
  }
  return false;
}

}  // namespace

constinit thread_local ArenaChoice* this_thread_arenas = nullptr;

ArenaHandle::ArenaHandle(Place its_place) : place(its_place), arena(PoolOf(place).AddArena()) {}

ArenaHandle::~ArenaHandle() { arena.closed = true; }

OutsideArenas::~OutsideArenas() { Unlink(&choice_); }

Arena::InUse Arena::Use() const {
  this_thread_arenas = new ArenaChoice{handle_, this_thread_arenas};
  this_thread_host_caches = {};
  return InUse(this_thread_arenas);
}

Arena::InUse::~InUse() {
  if (Unlink(choice_)) delete choice_;
}

}  // namespace paddle_lite::memory
