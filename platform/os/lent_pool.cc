#include "platform/os/lent_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "platform/base/log.h"
#include "platform/base/text.h"
#include "platform/os/fork.h"

namespace paddle_lite {
namespace {

// Initial-exec, since the first use of any other model may allocate.
constinit thread_local ThreadChoice this_thread_choice __attribute__((tls_model("initial-exec"))) =
    ThreadChoice::kAny;

}  // namespace

ThreadChoiceScope::ThreadChoiceScope(ThreadChoice choice)
    : outer_(std::exchange(this_thread_choice, std::max(this_thread_choice, choice))) {}

ThreadChoiceScope::~ThreadChoiceScope() { this_thread_choice = outer_; }

ThreadChoice ThreadChoiceScope::Current() { return this_thread_choice; }

struct LentPool::State {
  // The callers of ParallelFor expect only their own tasks to throw.
  void Call(FunctionRef<void()> callback) {
    const ThreadChoiceScope inside(ThreadChoice::kCallerAlone);
    try {
      callback();
    } catch (const std::exception& error) {
      if (warned.exchange(true)) return;
      TryLog(LogLevel::kWarning, [&] {
        return StrCat("A callback given to SetThreadPool threw: ", error.what(),
                      ". Whenever one does, the work runs on the calling thread alone.");
      });
    }
  }

  const ThreadPoolCallbacks callbacks;
  const int fork_depth = ForkDepth();  // A forked child has none of the pool's threads.
  std::atomic<int> users{0};
  std::atomic<bool> warned{false};
};

constinit std::atomic<LentPool::State*> LentPool::current_{nullptr};

void LentPool::Replace(ThreadPoolCallbacks callbacks) {
  State* state = callbacks.run == nullptr ? nullptr : new State{std::move(callbacks)};
  {
    const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
    state = current_.exchange(state);
  }
  // A parent's pool is left as it is: destroying its callbacks might join threads that are gone.
  if (state == nullptr || state->fork_depth != ForkDepth()) return;
  // Polled, so that a user touches nothing once it has counted itself out.
  constexpr std::chrono::microseconds kPollInterval(100);
  while (state->users > 0) std::this_thread::sleep_for(kPollInterval);
  delete state;
}

LentPool::LentPool() {
  if (this_thread_choice != ThreadChoice::kAny || current_ == nullptr) return;
  const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
  State* const state = current_;
  if (state == nullptr || state->fork_depth != ForkDepth()) return;
  ++state->users;
  state_ = state;
}

LentPool::~LentPool() {
  if (state_ != nullptr) --state_->users;
}

int LentPool::NumThreads() const {
  if (state_ == nullptr) return 0;
  int threads = 1;
  state_->Call([&] { threads = std::max(0, state_->callbacks.num_threads()); });
  return threads;
}

void LentPool::Run(int threads, const std::function<void()>& work) const {
  state_->Call([&] { state_->callbacks.run(threads, work); });
}

}  // namespace paddle_lite
