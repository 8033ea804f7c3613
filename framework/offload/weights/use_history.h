// What the uses so far say of the next ones. Time is counted in uses.
//
// Note [Guessing the order]: the log has the recent uses, and the cursor is at an earlier one that
// is like the present: of the same weight and, if possible, after the same weight. What followed it
// is the guess. The guess stops at a weight after which it has lately been wrong, as it is after a
// router, and there is none while most are wrong. Apart from that, each weight has a usual
// interval, which is short for those used most.
//
// Note [Which weights stay]: a loop reads the same amount whichever of its weights stay. But if
// they were neighbours, the disk would idle while they are used, and the work would wait for it
// elsewhere. So each interval is stretched a little, by a factor that makes the shortest lie evenly
// apart.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "framework/offload/weights/weight_list.h"

namespace paddle_lite::offload {

class UseHistory {
 public:
  using Time = std::int64_t;

  explicit UseHistory(std::size_t weights);

  void NoteUse(WeightId id);
  // They will be used next, after those hinted earlier.
  void NoteHint(std::span<const WeightId> ids);

  Time now() const { return first_logged_ + std::ssize(log_); }
  // Long ago, for one that was never used.
  Time last_use(WeightId id) const { return records_[id].last_use; }
  // The mean in which each counts by its length, so that uses in quick succession are as one. See
  // also Note [Which weights stay].
  double interval(WeightId id) const;

  // The next few uses, nearest first: the hints, then the guess. A weight may come more than once.
  void ListUpcoming(std::vector<WeightId>& upcoming) const;
  bool is_hinted(WeightId id) const { return records_[id].hint.has_value(); }

 private:
  static constexpr Time kNever = INT64_MIN / 2;

  struct Record {
    Time last_use = kNever;
    // Moving means of its intervals, and of their squares. 0 before its second use.
    double mean = 0;
    double mean_square = 0;
    double stretch = 1;
    int doubt = 0;  // Of the guess that follows it.
    std::optional<Time> hint = std::nullopt;
  };
  struct Use {
    WeightId id;
    Time before;  // The same weight's previous use.
  };

  bool IsLogged(Time time) const { return time >= first_logged_ && time < now(); }
  const Use& At(Time time) const { return log_[time - first_logged_]; }
  void MoveCursor(WeightId id);
  Time FindLikeUse(WeightId id) const;
  void DropHints(WeightId used);

  std::vector<Record> records_;
  std::deque<Use> log_;
  Time first_logged_ = 0;
  Time cursor_ = kNever;
  double wrong_share_ = 0;  // A moving mean, over the guesses after any weight.

  // By numbers that rise from hint to hint. `hint_progress_` is the number that uses have reached.
  std::map<Time, WeightId> hints_;
  Time hint_progress_ = 0;
};

}  // namespace paddle_lite::offload
