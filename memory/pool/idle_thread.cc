#include "memory/pool/idle_thread.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "memory/pool/pool_registry.h"
#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

// A forked child has none of its parent's threads, so these hold a fork depth.
constexpr int kNone = -1;

struct Watch {
  std::atomic<int> watched_in{kNone};
  std::atomic<int> working_in{kNone};
};
constinit std::array<Watch, 2> watches;  // By slot.
constinit std::atomic<bool> stops_at_exit{false};
constinit std::atomic<bool> exiting{false};

// The work calls the application's log callback, which may not outlast the exit handlers.
void Stop() {
  constexpr int kMostMilliseconds = 1000;
  exiting = true;
  for (const Watch& watch : watches) {
    for (int i = 0; i < kMostMilliseconds && watch.working_in == ForkDepth(); ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

void* Run(void* argument) {
  Watch& watch = *static_cast<Watch*>(argument);
  Pool& pool = *pools[&watch - watches.data()];
  for (bool again = true; again;) {
    std::this_thread::sleep_for(IdleClock::kTick);
    watch.working_in = ForkDepth();
    again = !exiting && pool.TickIdleClock([&] { watch.watched_in = kNone; });
    watch.working_in = kNone;
  }
  return nullptr;
}

}  // namespace

void WatchForIdleMemory(Place place) noexcept {
  Watch& watch = watches[SlotOf(place)];
  if (watch.watched_in.exchange(ForkDepth()) == ForkDepth()) return;
  if (!stops_at_exit.exchange(true)) std::atexit(Stop);
  pthread_t thread = {};
  if (StartThread(thread, Run, &watch) == 0) {
    pthread_detach(thread);
  } else {
    watch.watched_in = kNone;
  }
}

}  // namespace paddle_lite::memory
