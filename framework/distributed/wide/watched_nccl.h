#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "framework/distributed/mesh.h"
#include "platform/cuda/nccl.h"
#include "platform/deferred_failure.h"
#include "platform/function_ref.h"
#include "platform/stream.h"
#include "platform/wait_timer.h"

namespace paddle_lite::distributed {

// A communicator that cannot hang. NCCL's kernels wait for a missing rank for ever, so a thread
// watches them. On any failure it breaks the mesh and aborts the communicator, which ends them.
class WatchedNccl final : FailureProbe {
 public:
  // Collective.
  WatchedNccl(std::shared_ptr<Mesh> mesh, const cuda::NcclId& id, int rank, int size, int device);
  // Waits for the queued work. It must not run in a forked child.
  ~WatchedNccl();

  // Calls `queue`, which makes one NCCL call on `stream`, and watches that work. `what` lasts.
  void Queue(const char* what, const Stream& stream,
             FunctionRef<void(cuda::NcclCommunicator&)> queue);

 private:
  struct Work {
    const char* what;
    Event begin;
    Event end;
    std::optional<WaitTimer> begun = std::nullopt;
    std::optional<WaitTimer> deserted = std::nullopt;  // Since a rank was seen to be gone.
  };

  std::optional<Error> Take() override;
  void Watch();
  // These need mutex_.
  void AwaitReady(const char* what, std::chrono::milliseconds timeout);
  void Inspect();
  void Abort(const Error& error);

  const std::shared_ptr<Mesh> mesh_;
  const int rank_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<cuda::NcclCommunicator> communicator_;  // Empty once aborted.
  std::deque<Work> works_;
  std::optional<Error> failure_;  // Of work that was cut short. It is set once, before the flag.
  std::atomic<bool> unreported_ = false;
  bool closing_ = false;
  pthread_t watcher_{};
};

}  // namespace paddle_lite::distributed
