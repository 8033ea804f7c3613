#include "framework/tensor/tracking/failure_marks.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite {
namespace {

// Past this many, marks of one stream's work are joined, and then cover the bytes between them too.
constexpr std::size_t kMostMarks = 64;

struct FailureMark {
  ViewBytes bytes;
  WorkOutcome outcome;
};

bool Implies(const FailureMark& a, const FailureMark& b) {
  return a.bytes.Covers(b.bytes) && a.outcome.Implies(b.outcome);
}

void ForgetSucceeded(std::vector<FailureMark>& marks, bool poll) {
  std::erase_if(marks, [&](const FailureMark& mark) { return mark.outcome.HasSucceeded(poll); });
}

// Halves the marks if it can, the oldest first.
void Join(std::vector<FailureMark>& marks) {
  for (auto old = marks.begin(); marks.size() > kMostMarks / 2 && old != marks.end();) {
    const auto later = std::find_if(old + 1, marks.end(), [&](const FailureMark& mark) {
      return mark.outcome.Implies(old->outcome);
    });
    if (later == marks.end()) {
      ++old;
      continue;
    }
    const ByteRange a = old->bytes.range;
    const ByteRange b = later->bytes.range;
    later->bytes = {{std::min(a.begin, b.begin), std::max(a.end, b.end)}};
    old = marks.erase(old);
  }
}

}  // namespace

// A forked child that has lost CUDA never takes the mutex.
struct FailureMarks::State {
  std::mutex mutex;
  std::vector<FailureMark> marks;
  // More than kMostMarks while there are so many that cannot be joined.
  std::size_t most_before_joining = kMostMarks;
};

void FailureMarks::Destroy() noexcept {
  if (!cuda::LostToFork()) delete state_.load();
}

void FailureMarks::Collect(ViewBytes bytes, std::vector<WorkOutcome>& outcomes) {
  if (!ever_marked() || cuda::LostToFork()) return;
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  ForgetSucceeded(state.marks, /*poll=*/false);
  for (const FailureMark& mark : state.marks) {
    if (mark.bytes.range.Overlaps(bytes.range)) AddOutcome(outcomes, mark.outcome);
  }
}

void FailureMarks::Add(ViewBytes bytes, std::span<const WorkOutcome> outcomes) {
  if (outcomes.empty() || bytes.range.begin == bytes.range.end) return;
  if (!ever_marked()) {
    auto made = std::make_unique<State>();
    State* none = nullptr;
    if (state_.compare_exchange_strong(none, made.get())) std::ignore = made.release();
  }
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  std::vector<FailureMark>& marks = state.marks;
  marks.reserve(marks.size() + outcomes.size());
  for (const WorkOutcome& outcome : outcomes) {
    FailureMark mark = {bytes, outcome};
    if (std::ranges::any_of(marks, [&](const FailureMark& old) { return Implies(old, mark); }))
      continue;
    std::erase_if(marks, [&](const FailureMark& old) { return Implies(mark, old); });
    marks.push_back(std::move(mark));
  }
  const bool too_many = marks.size() > state.most_before_joining;
  ForgetSucceeded(marks, /*poll=*/too_many);
  if (too_many) Join(marks);
  if (too_many || marks.size() <= kMostMarks / 2) {
    state.most_before_joining = std::max(kMostMarks, 2 * marks.size());
  }
}

void FailureMarks::Remove(ViewBytes bytes, bool only_reported) {
  if (!ever_marked() || cuda::LostToFork()) return;
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  std::vector<FailureMark>& marks = state.marks;
  const auto affected = [&](const FailureMark& mark) {
    return mark.bytes.range.Overlaps(bytes.range) &&
           (!only_reported || mark.outcome.source->reported());
  };
  std::erase_if(
      marks, [&](const FailureMark& mark) { return affected(mark) && bytes.Covers(mark.bytes); });
  if (bytes.gaps != 0) return;
  // What remains of a mark lies before the bytes, after them, or both.
  for (std::size_t i = 0; i < marks.size(); ++i) {
    if (!affected(marks[i])) continue;
    const ByteRange before = {marks[i].bytes.range.begin, bytes.range.begin};
    const ByteRange after = {bytes.range.end, marks[i].bytes.range.end};
    const bool has_before = before.begin < before.end;
    if (has_before && after.begin < after.end) marks.push_back({{after}, marks[i].outcome});
    marks[i].bytes = {has_before ? before : after};
  }
  if (marks.size() > kMostMarks) ForgetSucceeded(marks, /*poll=*/true);
}

}  // namespace paddle_lite
