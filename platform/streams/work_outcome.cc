#include "platform/streams/work_outcome.h"

#include <algorithm>
#include <bit>

#include "platform/base/fail.h"
#include "platform/streams/timeline.h"

namespace paddle_lite {
namespace {

// At this many, and at each doubling, the streams are asked whether the work has ended.
constexpr std::size_t kLeastPolled = 8;

// What one thread has yet to hear of.
struct ThreadOutcomes {
  ThreadOutcomes();
  ~ThreadOutcomes();

  std::vector<WorkOutcome> queued;
  std::vector<WorkOutcome> by_pointer;
};

// Null until the thread has noted something, and again while it ends.
constinit thread_local ThreadOutcomes* this_thread = nullptr;

ThreadOutcomes::ThreadOutcomes() { this_thread = this; }
ThreadOutcomes::~ThreadOutcomes() { this_thread = nullptr; }

ThreadOutcomes* StartThisThread() {
  static thread_local ThreadOutcomes outcomes;
  return this_thread;
}

void ForgetSucceeded(std::vector<WorkOutcome>& outcomes, bool poll) {
  std::erase_if(outcomes, [&](const WorkOutcome& outcome) { return outcome.HasSucceeded(poll); });
}

void ThrowIfAnyFailed(std::vector<WorkOutcome>& outcomes) {
  ForgetSucceeded(outcomes, /*poll=*/false);
  const auto failed = std::ranges::find_if(outcomes, &WorkOutcome::HasFailed);
  if (failed != outcomes.end()) WorkOutcome(*failed).Throw();
}

}  // namespace

WorkOutcome WorkOutcome::OfLast(std::shared_ptr<QueuedWorkStatus> source, std::uint64_t number,
                                const std::shared_ptr<Timeline>& timeline) {
  return {std::move(source), number, timeline, timeline->Now()};
}

bool WorkOutcome::HasSucceeded(bool poll) const {
  const StreamPoint end = {timeline.lock(), ticket};
  return (poll ? end.IsDone() : end.KnownDone()) && !HasFailed();
}

bool WorkOutcome::Implies(const WorkOutcome& other) const {
  const bool same_stream =
      !timeline.owner_before(other.timeline) && !other.timeline.owner_before(timeline);
  return source == other.source && same_stream && number >= other.number;
}

void WorkOutcome::Throw(std::string_view before, std::string_view after) const {
  const Error why = source->Why();
  const Error error(why.code(), StrCat(before, why.what(), after));
  source->set_reported();
  NoteGroupFailureSeen(source->group());
  throw Error(error);
}

void AddOutcome(std::vector<WorkOutcome>& outcomes, const WorkOutcome& outcome) {
  if (std::ranges::any_of(outcomes, [&](const WorkOutcome& old) { return old.Implies(outcome); })) {
    return;
  }
  outcomes.reserve(outcomes.size() + 1);
  std::erase_if(outcomes, [&](const WorkOutcome& old) { return outcome.Implies(old); });
  outcomes.push_back(outcome);
  ForgetSucceeded(outcomes,
                  outcomes.size() >= kLeastPolled && std::has_single_bit(outcomes.size()));
}

void StreamOutcomes::Add(const WorkOutcome& outcome) {
  const std::lock_guard lock(mutex_);
  std::erase_if(outcomes_, [](const WorkOutcome& old) { return old.source->reported(); });
  AddOutcome(outcomes_, outcome);
  any_ = true;
}

void StreamOutcomes::ThrowIfUnreported() {
  if (!any_) return;
  const std::lock_guard lock(mutex_);
  std::erase_if(outcomes_, [](const WorkOutcome& outcome) { return outcome.source->reported(); });
  ThrowIfAnyFailed(outcomes_);
  any_ = !outcomes_.empty();
}

void NoteQueued(const WorkOutcome& outcome, Timeline& stream) {
  if (ThreadOutcomes* mine = StartThisThread()) AddOutcome(mine->queued, outcome);
  stream.outcomes().Add(outcome);
}

void NotePointerTaken(const WorkOutcome& outcome, Timeline& stream) {
  if (ThreadOutcomes* mine = StartThisThread()) AddOutcome(mine->by_pointer, outcome);
  stream.outcomes().Add(outcome);
}

void NoteGroupFailureSeen(std::string_view group) {
  if (this_thread == nullptr) return;
  const auto of_group = [&](const WorkOutcome& outcome) {
    return outcome.source->group() == group;
  };
  for (std::vector<WorkOutcome>* outcomes : {&this_thread->queued, &this_thread->by_pointer}) {
    for (const WorkOutcome& outcome : *outcomes) {
      if (of_group(outcome)) outcome.source->set_reported();
    }
    std::erase_if(*outcomes, of_group);
  }
}

FailuresKeptForLater::FailuresKeptForLater() {
  if (this_thread != nullptr) by_pointer_.swap(this_thread->by_pointer);
}

FailuresKeptForLater::~FailuresKeptForLater() {
  if (this_thread != nullptr) by_pointer_.swap(this_thread->by_pointer);
}

void ThrowAfterHostWait(Timeline& stream) {
  if (cuda::LostToFork()) return;
  ThrowIfPointerFailed();
  if (this_thread != nullptr) ThrowIfAnyFailed(this_thread->queued);
  stream.outcomes().ThrowIfUnreported();
}

void ThrowIfPointerFailed() {
  if (this_thread != nullptr && !cuda::LostToFork()) ThrowIfAnyFailed(this_thread->by_pointer);
}

}  // namespace paddle_lite
