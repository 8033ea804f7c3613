// Process-wide state that survives fork.
//
// Note [Fork]: a child has only the forking thread, so a lock that another thread held would stay
// held for good. Hence process-wide state is constinit or Lazy, never a function-local static,
// whose guard is such a lock, and is protected by the mutexes below, which fork takes first.
#pragma once

#include <mutex>

namespace paddle_lite {

// kConfig covers setting flags and making pools. The pools' own locks nest between the two.
enum class ProcessLock { kConfig, kLeaf };

std::mutex& ProcessMutex(ProcessLock lock);

// The pools' part in a fork. The hooks are set, and run, with kConfig held.
struct ForkHooks {
  void (*before)();
  void (*after)(bool in_child);
};
void SetForkHooks(const ForkHooks* hooks);

// The number of forks between the program's start and this process.
int ForkDepth();

// It rises by one as this process starts a fork, and by one as that ends.
unsigned ForkSequence();

}  // namespace paddle_lite
