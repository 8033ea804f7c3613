#pragma once

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "framework/distributed/local/local_ranks.h"
#include "platform/internal.h"
#include "platform/stream.h"

namespace paddle_lite::distributed {

// A communicator that cannot hang. NCCL's kernels wait for a missing rank for ever, so a thread
// watches them. On any failure it closes the group and aborts the communicator, which ends them.
//
// Finalising, destroying and even aborting may wait for the machine's other ranks. So these are the
// last things that the thread does, by which time it needs nothing of this object.
class WatchedNccl {
 public:
  // Starts to connect to the other ranks, and does not wait for them.
  WatchedNccl(std::shared_ptr<LocalRanks> local, const cuda::NcclId& id, int rank, int size,
              int device);
  // Waits for the queued work, and briefly for NCCL's end. It must not run in a forked child.
  ~WatchedNccl();

  // Waits for a moment, and says whether the connection is made. Throws if it has failed, has taken
  // the group's timeout, or is interrupted.
  bool PollConnection();

  // Calls `queue`, which makes one NCCL call on `stream`, and watches that work. `what` lasts.
  void Queue(const char* what, const Stream& stream,
             FunctionRef<void(cuda::NcclCommunicator&)> queue);
  // Of the latest call to Queue, which was on `stream`. For the same thread.
  WorkOutcome OutcomeOfLast(const Stream& stream) const;

 private:
  class Failures;
  struct Work {
    std::uint64_t number;
    const char* what;
    Event begin;
    Event end;
    std::optional<WaitTimer> begun = std::nullopt;
    std::optional<WaitTimer> since_rank_gone = std::nullopt;  // Since a rank was seen to be gone.
  };

  void StartWatcher();
  // The thread's work.
  static void WatchAndEnd(WatchedNccl& self);
  // These need mutex_.
  void Watch(std::unique_lock<std::mutex>& lock);
  bool PollReady(const char* what, WaitTimer& timer);
  void FailIfRankGone(const char* what, std::optional<WaitTimer>& since_rank_gone) const;
  void DropFinished();
  void Inspect();
  void Abort(const Error& error);

  const std::shared_ptr<LocalRanks> local_;
  const int rank_;
  const std::shared_ptr<Failures> failures_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::unique_ptr<cuda::NcclCommunicator> communicator_;  // Null once the thread has taken it.
  WaitTimer connecting_;
  std::deque<Work> works_;
  std::uint64_t queued_ = 0;
  bool used_ = false;  // Whether there may be anything to flush.
  bool closing_ = false;
  bool aborted_ = false;
  pthread_t watcher_{};
};

}  // namespace paddle_lite::distributed
