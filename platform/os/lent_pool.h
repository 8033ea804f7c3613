// The application's thread pool, and which threads may use it.
#pragma once

#include <atomic>
#include <functional>

#include "platform/thread_pool.h"

namespace paddle_lite {

// Where a thread's ParallelFor runs.
enum class ThreadChoice {
  kAny,
  // Never on a lent pool. For threads that the application did not start, from which OpenMP would
  // start a second team, and for tasks that block or call the application.
  kOwnThreads,
  kCallerAlone,  // Inside a lent pool's callbacks and their work.
};

// Narrows this thread's choice while it lives. It allocates nothing.
class ThreadChoiceScope {
 public:
  explicit ThreadChoiceScope(ThreadChoice choice);
  ~ThreadChoiceScope();
  ThreadChoiceScope(const ThreadChoiceScope&) = delete;
  ThreadChoiceScope& operator=(const ThreadChoiceScope&) = delete;

  static ThreadChoice Current();

 private:
  ThreadChoice outer_;
};

// One call's use of the lent pool, which Replace waits for.
class LentPool {
 public:
  // With no callbacks there is no pool afterwards.
  static void Replace(ThreadPoolCallbacks callbacks);

  LentPool();
  ~LentPool();
  LentPool(const LentPool&) = delete;
  LentPool& operator=(const LentPool&) = delete;

  // The callbacks, whose exceptions are logged. The first is 0 if this thread has no pool to use.
  int NumThreads() const;
  void Run(int threads, const std::function<void()>& work) const;

 private:
  struct State;

  static std::atomic<State*> current_;  // It changes under ProcessLock::kLeaf.
  State* state_ = nullptr;
};

}  // namespace paddle_lite
