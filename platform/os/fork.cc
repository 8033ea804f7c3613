#include "platform/os/fork.h"

#include <pthread.h>

#include <array>
#include <atomic>

namespace paddle_lite {
namespace {

constinit std::array<std::mutex, 2> mutexes;
constinit const ForkHooks* fork_hooks = nullptr;  // Under kConfig.
constinit std::atomic<int> depth{0};
constinit std::atomic<unsigned> sequence{0};

void BeforeFork() {
  ProcessMutex(ProcessLock::kConfig).lock();
  if (fork_hooks != nullptr) fork_hooks->before();
  ProcessMutex(ProcessLock::kLeaf).lock();
  ++sequence;
}

void AfterFork(bool in_child) {
  if (in_child) ++depth;
  ++sequence;
  ProcessMutex(ProcessLock::kLeaf).unlock();
  if (fork_hooks != nullptr) fork_hooks->after(in_child);
  ProcessMutex(ProcessLock::kConfig).unlock();
}

[[gnu::constructor]] void WatchForks() {
  pthread_atfork(
      BeforeFork, [] { AfterFork(false); }, [] { AfterFork(true); });
}

}  // namespace

std::mutex& ProcessMutex(ProcessLock lock) { return mutexes[static_cast<std::size_t>(lock)]; }

void SetForkHooks(const ForkHooks* hooks) { fork_hooks = hooks; }

int ForkDepth() { return depth.load(std::memory_order_relaxed); }

unsigned ForkSequence() { return sequence; }

}  // namespace paddle_lite
