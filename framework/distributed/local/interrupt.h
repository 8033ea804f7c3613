// Lets an interpreter's signal handlers end a wait for other ranks.
#pragma once

#include <atomic>

namespace paddle_lite::distributed {

// Called on the waiting thread, about 20 times a second. True ends the wait, as a timeout would.
inline constinit std::atomic<bool (*)()> interrupt_check{nullptr};

inline bool Interrupted() {
  const auto check = interrupt_check.load();
  return check != nullptr && check();
}

}  // namespace paddle_lite::distributed
