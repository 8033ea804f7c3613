// The one way into a collective call.
//
// Note [Failing together]: a rank that threw alone would pair its next call with the others' last.
// So an exception leaves RunCollective in one of two states. Either every rank throws from this
// call and the group stays usable, or the group is closed. The first holds for `prepare` and for
// the functions below. Whatever else throws in `run` closes the group.
#pragma once

#include <cstdint>
#include <exception>
#include <initializer_list>
#include <mutex>
#include <span>

#include "framework/distributed/group/group.h"
#include "framework/tensor/internal.h"

namespace paddle_lite::distributed {

// Closes the group if another thread is in a call on it. Two threads' calls may reach the ranks in
// different orders, and if they look alike, each would be paired with the other's.
class SingleCallerGuard {
 public:
  SingleCallerGuard(Group& group, Operation operation);
  SingleCallerGuard(const SingleCallerGuard&) = delete;
  SingleCallerGuard& operator=(const SingleCallerGuard&) = delete;
  ~SingleCallerGuard();

 private:
  Group& group_;
  bool outermost_ = false;
};

// Locks the group and calls `prepare`, which checks the arguments and gets what the call needs, and
// then `run`, which starts by agreeing with the other ranks. `tensors` marks all of the caller's.
void RunCollective(Group& group, Operation operation, std::initializer_list<TensorsInUse> tensors,
                   FunctionRef<void()> prepare, FunctionRef<void()> run);

// Stands for this rank's next call on the group, which it cannot make because of `why`. The others'
// call throws that. This does not throw, not even in a forked child or on a closed group.
void RefuseCall(const ProcessGroup& group, const std::exception& why);

bool IsClosed(const ProcessGroup& group);

// For a caller that counts its calls, and replaces a closed group. One rank may close it in a call
// that another has yet to begin, or has already finished.
void SetCallNumber(const ProcessGroup& group, std::uint64_t number);
// Whether a rank closed it in that call or an earlier one.
bool IsClosedByCall(const ProcessGroup& group, std::uint64_t number);

// Ends every rank's waits on the group, for good. `what` completes "Rank 1 ...".
void CloseBecauseThisRank(const ProcessGroup& group, std::string_view what);

// For a rank that leaves its next call by Ctrl-C, and must not wait for the others.
void CloseAsInterrupted(const ProcessGroup& group);

// For a failure that the other ranks can no longer be told of within the call.
void CloseAfter(Group& group, Operation operation, const std::exception& error);

// For a call that not all of the group's ranks make. Throws, without waiting for another thread, in
// a forked child and on a closed group.
std::unique_lock<std::recursive_mutex> LockGroup(Group& group);

// For a call that is throwing. If the group is closed, this thread needs no further word of that.
void NoteIfClosed(const LocalRanks& local);

// Ties the work just queued on `stream` to this thread and to what it writes. See Note [Outcomes].
void FollowOutcome(const WorkOutcome& outcome, const Stream& stream,
                   std::span<const Operand> outputs);

// The rest are steps of `run`.

// Returns if every rank announces the same, and otherwise throws on all.
void Agree(Group& group, const Announcement& announcement);

// Tells the other ranks `why` in place of this one's next announcement. It does not throw.
void SendRefusal(Group& group, const std::exception& why);

// This rank's own work before an agreement, whose result it returns. If `prepare` throws, the other
// ranks get that as a refusal, and the error goes on to the caller.
template <typename Prepare>
auto PrepareOrRefuse(Group& group, const Prepare& prepare) {
  try {
    return prepare();
  } catch (const std::exception& error) {
    SendRefusal(group, error);
    throw;
  }
}

// Agrees on `announcement`, and moves host memory in the same exchange.
void RunOnHost(Group& group, const Collective& collective, const Announcement& announcement);

// Runs `step`, this rank's own work, and then throws on every rank if it threw on any.
void FailTogether(Group& group, Operation operation, FunctionRef<void()> step);

// Runs `step`, which by itself throws on every rank or on none.
void RunFailingOnAllOrNone(Group& group, FunctionRef<void()> step);

}  // namespace paddle_lite::distributed
