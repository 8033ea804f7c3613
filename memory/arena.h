#pragma once

#include <memory>

#include "../platform/export.h"
#include "../platform/place.h"

namespace paddle_lite::memory {

struct ArenaChoice;
struct ArenaHandle;

struct SleepOptions {
  // Drop the contents, which come back as zeros.
  bool discard = false;
};

// A part of a place's pool whose memory can go back to the system while its addresses stay valid.
// It shares the place's limit. Copies are the same arena, and its blocks may outlive them all.
// Thread-safe.
class PADDLE_LITE_API Arena {
 public:
  // Ends a Use. It must go on the thread that made it.
  class PADDLE_LITE_API InUse {
   public:
    ~InUse();
    InUse(const InUse&) = delete;
    InUse& operator=(const InUse&) = delete;

   private:
    friend class Arena;
    explicit InUse(ArenaChoice* choice) : choice_(choice) {}

    ArenaChoice* choice_;
  };

  explicit Arena(Place place);

  Place place() const;
  bool asleep() const;

  // This thread's allocations on the place go into the arena until the result is dropped, or a
  // later Use takes over. They throw kPreconditionNotMet while it is asleep.
  [[nodiscard]] InUse Use() const;

  // Waits for the work on every device, and gives the arena's pages back. A device's contents wait
  // in pinned memory, and a host place's stay where they are. Until Wake, the library's calls on
  // its tensors throw kPreconditionNotMet, and its pointers must not be used.
  //
  // Throws kResourceExhausted if the pinned pool has no room, and kUnimplemented where it would
  // need virtual memory that the place lacks. A call that throws changes nothing.
  void Sleep(const SleepOptions& options = {}) const;

  // Maps the pages at the same addresses, and has filled them when it returns. It does nothing to
  // an arena that is awake. Throws kResourceExhausted, leaving it asleep, if there is no room.
  void Wake() const;

 private:
  friend struct ArenaAccess;

  std::shared_ptr<ArenaHandle> handle_;
};

}  // namespace paddle_lite::memory
