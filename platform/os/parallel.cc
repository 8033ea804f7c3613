#include "platform/os/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <climits>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <new>
#include <vector>

#include "platform/base/flag_mirror.h"
#include "platform/base/flag_table.h"
#include "platform/base/spin_lock.h"
#include "platform/os/fork.h"
#include "platform/os/machine.h"
#include "platform/os/threads.h"

namespace paddle_lite {
namespace {

class ParallelJob {
 public:
  ParallelJob(std::size_t count, FunctionRef<void(std::size_t)> task) : count_(count), task_(task) {
    fegetmode(&mode_);
  }

  // Rounding and flushing to zero, so that a result does not depend on which thread has a task.
  void AdoptCallersMode() const { fesetmode(&mode_); }

  void Work() noexcept {
    try {
      for (std::size_t index = next_++; index < count_; index = next_++) task_(index);
    } catch (...) {
      next_ = count_;
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  // For a thread that has work of its own afterwards.
  void WorkInCallersMode() noexcept {
    femode_t own = {};
    fegetmode(&own);
    AdoptCallersMode();
    Work();
    fesetmode(&own);
  }

  void Rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  const std::size_t count_;
  const FunctionRef<void(std::size_t)> task_;
  std::atomic<std::size_t> next_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  femode_t mode_ = {};
};

// Waking a sleeper takes longer than many tasks do, so look for a while before sleeping.
template <typename Condition>
bool SpinUntil(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(50);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    CpuRelax();
  }
  return true;
}

// Detached threads, started as jobs need them.
class WorkerThreads {
 public:
  int fork_depth() const { return fork_depth_; }

  // Does `job` with up to `helpers` workers.
  void Run(ParallelJob& job, int helpers) {
    if (taken_.exchange(true, std::memory_order_acquire)) return job.Work();
    while (started_ < helpers && Start()) ++started_;
    {
      const std::lock_guard lock(mutex_);
      job_ = &job;
      wanted_ = helpers;
    }
    offered_.notify_all();
    job.Work();
    wanted_ = 0;
    if (!SpinUntil([&] { return working_ == 0; })) {
      std::unique_lock lock(mutex_);
      finished_.wait(lock, [&] { return working_ == 0; });
    }
    taken_.store(false, std::memory_order_release);
  }

 private:
  bool Start() {
    pthread_t thread{};
    const auto serve = [](void* self) -> void* { static_cast<WorkerThreads*>(self)->Serve(); };
    if (StartThread(thread, serve, this) != 0) return false;
    pthread_detach(thread);
    return true;
  }

  [[noreturn]] void Serve() {
    const ThreadChoiceScope own(ThreadChoice::kOwnThreads);
    for (;;) {
      if (!SpinUntil([&] { return wanted_ > 0; })) {
        std::unique_lock lock(mutex_);
        offered_.wait(lock, [&] { return wanted_ > 0; });
      }
      // Counted first, so that Run cannot see in between that none is wanted and none is working.
      ++working_;
      int wanted = wanted_;
      while (wanted > 0 && !wanted_.compare_exchange_weak(wanted, wanted - 1)) {
      }
      if (wanted > 0) {
        job_->AdoptCallersMode();
        job_->Work();
      }
      if (--working_ == 0) {
        const std::lock_guard lock(mutex_);
        finished_.notify_one();
      }
    }
  }

  const int fork_depth_ = ForkDepth();
  std::atomic<bool> taken_{false};
  int started_ = 0;
  ParallelJob* job_ = nullptr;
  std::atomic<int> wanted_{0};  // The workers that may still join the job.
  std::atomic<int> working_{0};
  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable finished_;
};

// A forked child has none of its parent's threads, so it starts a set of its own. Null if there
// is no memory for that, since nothing may throw on CUDA's thread.
WorkerThreads* GetWorkers() {
  static constinit std::atomic<WorkerThreads*> current{nullptr};
  WorkerThreads* workers = current;
  if (workers != nullptr && workers->fork_depth() == ForkDepth()) return workers;
  std::unique_ptr<WorkerThreads> made(new (std::nothrow) WorkerThreads);
  if (made == nullptr) return nullptr;
  return current.compare_exchange_strong(workers, made.get()) ? made.release() : workers;
}

// ParallelFor also runs on CUDA's thread, which must not wait for restored flags to be applied.
int ThreadsInForce() {
  const auto threads = static_cast<int>(FlagValue(Flag::kNumThreads));
  return threads > 0 ? threads : ThisMachine().own_cores;
}

// A pool that binds its threads, as OpenMP can, leaves the caller one core, and so own_cores says
// nothing of it. Only the flag or other ranks bound it.
int MostLentThreads() {
  const bool is_bounded = FlagValue(Flag::kNumThreads) > 0 || ThisMachine().local_ranks > 1;
  return is_bounded ? ThreadsInForce() : INT_MAX;
}

// Does `job` on up to `threads` threads of the application's pool. False, with nothing done, if
// this thread has no such pool to use.
bool TryOnLentPool(ParallelJob& job, int threads) {
  const LentPool pool;
  threads = std::min(threads, pool.NumThreads());
  if (threads == 0) return false;
  std::atomic<int> wanted = threads;
  if (threads > 1) {
    // Two references, which std::function holds without allocating.
    pool.Run(threads, [&job, &wanted] {
      if (wanted-- <= 0) return;
      const ThreadChoiceScope inside(ThreadChoice::kCallerAlone);
      job.WorkInCallersMode();
    });
  }
  job.Work();  // Whatever the pool has left.
  return true;
}

void RunOnOwnThreads(ParallelJob& job, int threads) {
  WorkerThreads* const workers = threads > 1 ? GetWorkers() : nullptr;
  if (workers == nullptr) return job.Work();
  const ThreadChoiceScope own(ThreadChoice::kOwnThreads);
  workers->Run(job, threads - 1);
}

}  // namespace

int ThreadCount() {
  RefreshFlags();
  return ThreadsInForce();
}

void ParallelFor(std::size_t count, FunctionRef<void(std::size_t)> task) {
  if (count == 1) return task(0);
  const auto at_most = [&](int most) {
    return static_cast<int>(std::min<std::size_t>(count, most));
  };
  const int lent = at_most(MostLentThreads());
  ParallelJob job(count, task);
  if (lent <= 1 || ThreadChoiceScope::Current() == ThreadChoice::kCallerAlone) {
    job.Work();
  } else if (!TryOnLentPool(job, lent)) {
    RunOnOwnThreads(job, at_most(ThreadsInForce()));
  }
  job.Rethrow();
}

int ParallelForThreads() {
  const int own = ThreadCount();
  if (ThreadChoiceScope::Current() == ThreadChoice::kCallerAlone) return 1;
  const int lent = std::min(MostLentThreads(), LentPool().NumThreads());
  return lent > 0 ? lent : own;
}

void RunOnNewThreads(std::size_t count, FunctionRef<void(std::size_t)> task) {
  ParallelJob job(count, task);
  const auto work = [](void* shared) -> void* {
    const ThreadChoiceScope own(ThreadChoice::kOwnThreads);
    static_cast<ParallelJob*>(shared)->Work();
    return nullptr;
  };
  std::vector<pthread_t> threads;
  threads.reserve(count);
  for (pthread_t thread{}; threads.size() + 1 < count && StartThread(thread, work, &job) == 0;) {
    threads.push_back(thread);
  }
  work(&job);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  job.Rethrow();
}

}  // namespace paddle_lite
