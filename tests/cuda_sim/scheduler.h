#ifndef PADDLE_LITE_TESTS_CUDA_SIM_SCHEDULER_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_SCHEDULER_H_

#include <driver_types.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <vector>

#include "tests/cuda_sim/control.h"
#include "tests/cuda_sim/races.h"

namespace cuda_sim {

struct Operation {
  const char* name;              // The call that queued it.
  std::vector<Access> accesses;  // Those known in advance. The body may add more with Touch.
  std::function<void()> body;
  bool host_function = false;  // The body is the program's: it runs unlocked, on its own thread.
  // In place of `body`, for work that other processes may wait for, or that waits for them. It
  // starts unasked, with the work before it, and is called until it returns true.
  std::function<bool()> turn = nullptr;
};

// Runs queued operations as late as it may: only when the host waits or polls for them, only those
// that the host's clock includes, and in a seeded order where streams leave the order open.
// The caller holds `mutex`.
class Scheduler {
 public:
  Scheduler(std::mutex& mutex, Memory& memory, RaceChecker& races, std::uint64_t seed)
      : mutex_(mutex), memory_(memory), races_(races), random_(seed) {}

  // Queues `operation` on a stream to run after `clock`, and advances `clock` past it.
  void Submit(Actor actor, Operation operation, Clock& clock);

  // Advances `clock` to include `other`, and forgets what the host has waited for.
  void Join(Clock& clock, const Clock& other) const;

  // Returns once `clock` is reached. It may release the mutex meanwhile, hence the copy.
  void Wait(Clock clock);

  // Returns once the work that takes turns is over, but orders nothing after it. It may release
  // the mutex meanwhile.
  void AwaitSpinningWork();

  // Whether `clock` was reached. If not, it runs a little of the work, so that polling ends.
  bool Poll(const Clock& clock);

  void Stall(StreamId stream) { stalls_.emplace(stream, races_.next_serial()); }
  void Resume(StreamId stream);
  bool IsStalled(StreamId stream) const { return stalls_.contains(stream); }
  int BlockedThreads() const;

  // While `error` is not cudaSuccess no work runs, and waits fail with it.
  void Halt(cudaError_t error);
  cudaError_t halted() const { return halted_; }
  // Makes all the work that has not started do nothing, as a lost device would.
  void Abandon();

  // While there is one, Submit adds to it.
  std::optional<std::vector<LoggedWork>> log;

 private:
  struct Queued {
    Operation operation;
    Task task;
    bool started = false;
  };

  bool Finished(StreamId stream, std::uint64_t serial) const;
  bool Held(StreamId stream, std::uint64_t serial) const;
  bool Reached(const Clock& clock) const;
  bool Step(const Clock& clock);
  bool Start(StreamId stream);
  void Retire(StreamId stream);
  void Observe(const Clock& clock);
  void ServeHostFunctions();
  void ServeTurns();

  std::mutex& mutex_;
  Memory& memory_;
  RaceChecker& races_;
  std::mt19937_64 random_;
  std::map<StreamId, std::deque<Queued>> queues_;  // Holds no empty queue.
  std::map<StreamId, std::uint64_t> stalls_;       // The first serial number held back.
  std::list<Clock> waits_;
  std::condition_variable_any progress_;
  cudaError_t halted_ = cudaSuccess;

  bool serving_ = false;
  Clock host_functions_;        // Follows every host function.
  std::deque<StreamId> calls_;  // Streams whose first operation is a started host function.
  std::condition_variable_any wake_server_;

  bool serving_turns_ = false;
  Clock turns_;  // Follows every operation that takes turns.
  std::condition_variable_any wake_turns_;
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_SCHEDULER_H_
