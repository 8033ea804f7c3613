#include "framework/offload/weights/use_history.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace paddle_lite::offload {
namespace {

// A few layers. Each use costs a walk over them.
constexpr std::size_t kMostUpcoming = 64;
// The log has room for a pass that uses every weight this often, and for a small model's loops.
constexpr std::size_t kLoggedPerWeight = 4;
constexpr std::size_t kLeastLogged = 1024;
// How many of a weight's earlier uses are searched for one that came after the same weight.
constexpr int kMostUsesSearched = 8;

// A wrong guess adds the first, and a right one takes 1 off. So one right guess makes up for one
// wrong one, and it takes two in a row after more.
constexpr int kTooMuchDoubt = 2;
constexpr int kMostDoubt = 3;
// Four wrong guesses in a row pass it.
constexpr double kMostWrong = 0.6;

// Of the moving means.
constexpr double kShareOfLatest = 0.25;
// Multiples of the golden ratio spread it evenly. It outweighs a pass that is a little longer.
constexpr double kMostStretch = 0.5;

// A hint is dropped once it is this many uses late.
constexpr UseHistory::Time kLatestHint = 32;

}  // namespace

UseHistory::UseHistory(std::size_t weights) : records_(weights) {}

double UseHistory::interval(WeightId id) const {
  const Record& record = records_[id];
  // Until it is measured: a pass uses each weight once.
  if (record.mean == 0) return record.stretch * static_cast<double>(records_.size());
  return record.stretch * record.mean_square / record.mean;
}

void UseHistory::NoteUse(WeightId id) {
  Record& record = records_[id];
  const Time time = now();
  log_.push_back({id, record.last_use});
  MoveCursor(id);
  if (log_.size() > kLoggedPerWeight * records_.size() + kLeastLogged) {
    log_.pop_front();
    ++first_logged_;
  }
  if (record.last_use == kNever) {
    record.stretch = 1 + kMostStretch * std::fmod(static_cast<double>(time) * std::numbers::phi, 1);
  } else {
    const auto latest = static_cast<double>(time - record.last_use);
    record.mean = std::lerp(record.mean, latest, kShareOfLatest);
    record.mean_square = std::lerp(record.mean_square, latest * latest, kShareOfLatest);
  }
  record.last_use = time;
  DropHints(id);
}

// The use of `id` is the last in the log.
void UseHistory::MoveCursor(WeightId id) {
  if (!IsLogged(cursor_)) {
    cursor_ = FindLikeUse(id);
    return;
  }
  int& doubt = records_[At(cursor_).id].doubt;
  const bool was_right = At(cursor_ + 1).id == id;
  wrong_share_ = std::lerp(wrong_share_, was_right ? 0 : 1, kShareOfLatest);
  if (was_right) {
    doubt = std::max(doubt - 1, 0);
    ++cursor_;
  } else {
    doubt = std::min(doubt + kTooMuchDoubt, kMostDoubt);
    cursor_ = FindLikeUse(id);
  }
}

UseHistory::Time UseHistory::FindLikeUse(WeightId id) const {
  const Time latest = records_[id].last_use;
  Time time = latest;
  for (int i = 0; i < kMostUsesSearched && IsLogged(time - 1); ++i, time = At(time).before) {
    if (At(time - 1).id == At(now() - 2).id) return time;
  }
  return latest;
}

void UseHistory::NoteHint(std::span<const WeightId> ids) {
  Time number = hint_progress_;
  if (!hints_.empty()) number = std::max(number, hints_.rbegin()->first);
  for (const WeightId id : ids) {
    if (is_hinted(id)) continue;
    hints_.emplace(++number, id);
    records_[id].hint = number;
  }
}

void UseHistory::DropHints(WeightId used) {
  std::optional<Time>& hint = records_[used].hint;
  ++hint_progress_;
  if (hint) {
    hint_progress_ = std::max(hint_progress_, *hint);
    hints_.erase(*hint);
    hint.reset();
  }
  while (!hints_.empty() && hints_.begin()->first + kLatestHint < hint_progress_) {
    records_[hints_.begin()->second].hint.reset();
    hints_.erase(hints_.begin());
  }
}

void UseHistory::ListUpcoming(std::vector<WeightId>& upcoming) const {
  upcoming.clear();
  for (auto hint = hints_.begin(); hint != hints_.end() && upcoming.size() < kMostUpcoming;
       ++hint) {
    upcoming.push_back(hint->second);
  }
  if (!IsLogged(cursor_) || wrong_share_ > kMostWrong) return;
  for (Time time = cursor_; time + 1 < now() && upcoming.size() < kMostUpcoming; ++time) {
    if (records_[At(time).id].doubt >= kTooMuchDoubt) return;
    upcoming.push_back(At(time + 1).id);
  }
}

}  // namespace paddle_lite::offload
