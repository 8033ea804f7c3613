#include "framework/distributed/group/run_collective.h"

#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

void Exchange(Group& group, const Collective& collective, const Announcement& announcement,
              const Refusal* refusal) {
  try {
    group.health().CloseIfThrows<DisagreementError>(
        [&] { group.host_transport().Run(collective, &announcement, refusal); });
  } catch (const Error&) {
    group.call_lock().set_all_ranks_throw(true);  // A rank has refused, or the group is closed.
    throw;
  }
}

}  // namespace

void SendRefusal(Group& group, const std::exception& why) {
  Announcement announcement;
  announcement.signature.refused = true;
  const Refusal refusal(why);
  try {
    Exchange(group, {}, announcement, &refusal);
  } catch (const Error&) {
    // That is the refusal coming back, or a failure that the next call reports.
  }
}

SingleCallerGuard::SingleCallerGuard(Group& group, Operation operation) : group_(group) {
  if (group.size() == 1) return;
  const CallLock::Entry entry = group.call_lock().Enter();
  outermost_ = entry == CallLock::Entry::kOutermost;
  if (entry != CallLock::Entry::kBesideAnotherThread) return;
  group.health().Close(
      ErrorCode::kPreconditionNotMet,
      StrCat("Rank ", group.local()->name(group.local()->rank()), " called ", NameOf(operation),
             " while another of its threads was in a collective of the same group, so the ranks "
             "could pair the wrong calls. Make a Subgroup for each thread before they start."));
}

SingleCallerGuard::~SingleCallerGuard() {
  if (outermost_) group_.call_lock().Leave();
}

void RunCollective(Group& group, Operation operation,
                   std::initializer_list<TensorsInUse> /*tensors*/, FunctionRef<void()> prepare,
                   FunctionRef<void()> run) {
  const SingleCallerGuard only_caller(group, operation);
  const std::unique_lock lock = LockGroup(group);
  group.call_lock().set_all_ranks_throw(false);
  try {
    PrepareOrRefuse(group, [&] {
      RefuseWhileCapturing(NameOf(operation));
      prepare();
    });
    run();
  } catch (const std::exception& error) {
    if (!group.call_lock().all_ranks_throw()) CloseAfter(group, operation, error);
    NoteIfClosed(*group.local());
    throw;
  } catch (...) {  // From an application's callback, or a thread's cancellation.
    group.health().Close(ErrorCode::kExternal,
                         "A rank left a collective by an exception that is not a std::exception.");
    throw;
  }
}

void RefuseCall(const ProcessGroup& handle, const std::exception& why) {
  Group& group = GroupAccess::Of(handle);
  try {
    const std::unique_lock lock = LockGroup(group);
    SendRefusal(group, why);
  } catch (const Error&) {
    // No rank is waiting for this process.
  }
}

bool IsClosed(const ProcessGroup& group) { return GroupAccess::Of(group).health().IsClosed(); }

void SetCallNumber(const ProcessGroup& group, std::uint64_t number) {
  GroupAccess::Of(group).health().set_call_number(number);
}

bool IsClosedByCall(const ProcessGroup& group, std::uint64_t number) {
  return IsClosed(group) && GroupAccess::Of(group).health().ClosedInCall() <= number;
}

void CloseBecauseThisRank(const ProcessGroup& group, std::string_view what) {
  const LocalRanks& local = *GroupAccess::Of(group).local();
  local.health().Close(ErrorCode::kUnavailable,
                       StrCat("Rank ", local.name(local.rank()), " ", what));
}

void CloseAsInterrupted(const ProcessGroup& group) {
  CloseBecauseThisRank(group, "was interrupted.");
}

void CloseAfter(Group& group, Operation operation, const std::exception& error) {
  const Refusal why(error);
  try {
    group.health().Close(why.code, StrCat("Rank ", group.local()->name(group.local()->rank()),
                                          " failed in ", NameOf(operation), ": ", error.what()));
  } catch (const std::bad_alloc&) {
    group.health().Close(why.code, why.message.data());
  }
}

std::unique_lock<std::recursive_mutex> LockGroup(Group& group) {
  try {
    group.health().CheckOpen();  // A child would wait for ever for a thread that it does not have.
  } catch (const Error&) {
    NoteIfClosed(*group.local());
    throw;
  }
  return group.call_lock().Lock();
}

void NoteIfClosed(const LocalRanks& local) {
  try {
    local.health().CheckOpen();
  } catch (const Error&) {
    NoteGroupFailureSeen(local.id());
  }
}

void FollowOutcome(const WorkOutcome& outcome, const Stream& stream,
                   std::span<const Operand> outputs) {
  if (outcome.source == nullptr) return;
  for (const Operand& output : outputs) {
    output.storage->failures().Add(output.view_bytes(), {&outcome, 1});
  }
  NoteQueued(outcome, *TimelineOf(stream));
}

void Agree(Group& group, const Announcement& announcement) { RunOnHost(group, {}, announcement); }

void RunOnHost(Group& group, const Collective& collective, const Announcement& announcement) {
  Exchange(group, collective, announcement, nullptr);
}

void FailTogether(Group& group, Operation operation, FunctionRef<void()> step) {
  PrepareOrRefuse(group, step);
  Announcement done;
  done.signature.operation = operation;
  Agree(group, done);
}

void RunFailingOnAllOrNone(Group& group, FunctionRef<void()> step) {
  try {
    step();
  } catch (const Error&) {
    group.call_lock().set_all_ranks_throw(true);
    throw;
  }
  group.call_lock().set_all_ranks_throw(false);  // It may have recovered from a failure.
}

}  // namespace paddle_lite::distributed
