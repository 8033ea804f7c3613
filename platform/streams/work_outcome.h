// Failures of queued work that CUDA does not know of, such as a kernel that gave up on a rank.
//
// Note [Outcomes]: such work has a WorkOutcome, which tensors carry along with its results (see
// framework/tensor/tracking/failure_marks.h). Where results flow through the application's own
// kernels we cannot follow them, so these throw too, each once:
// - the next wait for any stream or event by a thread that queued the work;
// - the next such wait, or wait to read, by a thread that took a pointer to the results;
// - the next wait for the stream of either, by any thread, if no thread has heard of the failure.
// A thread that has heard of it in another way is not told again.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/error.h"

namespace paddle_lite {

class Timeline;

// What became of the numbered pieces of some work, such as a process group's. On one stream, all
// that follow a failed piece fail too. A failure is reported once for all that have the same
// `group`. It is thread-safe, and outlives the group without holding on to it.
class QueuedWorkStatus {
 public:
  explicit QueuedWorkStatus(std::string group) : group_(std::move(group)) {}
  virtual ~QueuedWorkStatus() = default;

  // It is true no later than the piece ends, and never waits or calls CUDA.
  virtual bool HasFailed(std::uint64_t number) const = 0;
  // Only once some piece has failed.
  virtual Error Why() = 0;

  const std::string& group() const { return group_; }
  // Whether the failure has been thrown to the application.
  bool reported() const { return reported_; }
  void set_reported() { reported_ = true; }

 private:
  const std::string group_;
  std::atomic<bool> reported_ = false;
};

// Of one piece. Work that cannot fail in this way has none, and no source.
struct WorkOutcome {
  // Of the last work queued on `timeline`, which the source's owner keeps until that has ended.
  static WorkOutcome OfLast(std::shared_ptr<QueuedWorkStatus> source, std::uint64_t number,
                            const std::shared_ptr<Timeline>& timeline);

  bool HasFailed() const { return source->HasFailed(number); }
  // Whether it is known to have ended well. Only with `poll` does it ask CUDA.
  bool HasSucceeded(bool poll = false) const;
  // Whether this one fails whenever `other` does.
  bool Implies(const WorkOutcome& other) const;
  // For one that has failed. `before` and `after` go around the cause.
  [[noreturn]] void Throw(std::string_view before = "", std::string_view after = "") const;

  std::shared_ptr<QueuedWorkStatus> source;
  std::uint64_t number = 0;
  std::weak_ptr<Timeline> timeline;
  std::uint64_t ticket = 0;
};

// Adds `outcome`, and drops those that have succeeded or that another implies.
void AddOutcome(std::vector<WorkOutcome>& outcomes, const WorkOutcome& outcome);

// Those that a stream's work depends on. Thread-safe.
class StreamOutcomes {
 public:
  void Add(const WorkOutcome& outcome);
  // Throws a failure that nobody has heard of.
  void ThrowIfUnreported();

 private:
  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::vector<WorkOutcome> outcomes_;
};

// This thread has queued the work on `stream`.
void NoteQueued(const WorkOutcome& outcome, Timeline& stream);
// This thread has taken a pointer to the work's results, for use on `stream`.
void NotePointerTaken(const WorkOutcome& outcome, Timeline& stream);
// This thread is getting an error that says that `group` is closed.
void NoteGroupFailureSeen(std::string_view group);

// While it lives, ThrowIfPointerFailed leaves this thread's failures for a later wait. The thread
// takes no pointers meanwhile.
class FailuresKeptForLater {
 public:
  FailuresKeptForLater();
  ~FailuresKeptForLater();
  FailuresKeptForLater(const FailuresKeptForLater&) = delete;
  FailuresKeptForLater& operator=(const FailuresKeptForLater&) = delete;

 private:
  std::vector<WorkOutcome> by_pointer_;
};

// After the application's own wait for `stream` or one of its events.
void ThrowAfterHostWait(Timeline& stream);
// After a wait of ours whose caller goes on to use memory, and not in a clean-up.
void ThrowIfPointerFailed();

}  // namespace paddle_lite
