#include "framework/distributed/calls/parts.h"

#include <algorithm>
#include <functional>

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

Parts::Parts(const Call& call, std::string_view role, const Shape& whole,
             std::span<const std::int64_t> lengths, const Shape* own)
    : whole_(whole),
      lengths_(lengths),
      ranks_(call.ranks),
      stacked_(own != nullptr && whole.size() == own->size() + 1) {
  dim_ = CheckedDim(call.dim, whole);
  if (!lengths.empty()) CheckLengths(call, role);
  if (std::ranges::adjacent_find(lengths, std::not_equal_to()) == lengths.end()) lengths_ = {};
  if (own != nullptr) {
    CheckOwn(call, role, *own);
  } else if (equal() && whole[dim_] % ranks_ != 0) {
    Fail(ErrorCode::kInvalidArgument, call.name, " cannot divide dimension ", dim_, " of its ",
         role, ", ", whole, ", into ", ranks_, " equal parts. Give ", role, "_parts.");
  }
}

void Parts::CheckLengths(const Call& call, std::string_view role) const {
  const auto fail = [&](const auto&... problem) {
    Fail(ErrorCode::kInvalidArgument, call.name, "'s ", role, "_parts ", problem...);
  };
  if (stacked_) fail("do not apply: its ", role, ", ", whole_, ", stacks parts of one shape.");
  if (std::ssize(lengths_) != ranks_) {
    fail("need a length for each of the ", ranks_, " ranks, and have ", lengths_.size(), ".");
  }
  std::int64_t total = 0;
  for (const std::int64_t length : lengths_) {
    if (length < 0 || __builtin_add_overflow(total, length, &total)) {
      fail("cannot have a length of ", length, ".");
    }
  }
  if (total != whole_[dim_]) {
    fail("add up to ", total, ", but dimension ", dim_, " of its ", role, ", ", whole_, ", is ",
         whole_[dim_], ".");
  }
}

void Parts::CheckOwn(const Call& call, std::string_view role, const Shape& own) const {
  const bool divides = stacked_ ? whole_[dim_] == ranks_ : !equal() || whole_[dim_] % ranks_ == 0;
  if (divides && ShapeOf(call.rank) == own) return;
  if (!equal()) {
    Fail(ErrorCode::kInvalidArgument, "By ", call.name, "'s ", role, "_parts, this rank's part of ",
         whole_, " is ", ShapeOf(call.rank), ", not ", own, ".");
  }
  Shape needed;
  for (int dim = 0; dim < whole_.size() && dim <= own.size(); ++dim) {
    if (stacked_ && dim == dim_) needed.push_back(ranks_);
    if (dim < own.size()) needed.push_back(own[dim]);
  }
  const bool same_rank = own.size() == whole_.size();
  if (!stacked_ && (!same_rank || __builtin_mul_overflow(own[dim_], ranks_, &needed[dim_]))) {
    Fail(ErrorCode::kInvalidArgument, call.name, "'s ", role, ", ", whole_,
         ", can neither join nor stack parts of ", own, ".");
  }
  Fail(ErrorCode::kInvalidArgument, call.name, " on ", ranks_, " ranks along dimension ", dim_,
       " needs its ", role, " to be ", needed, ", not ", whole_, ".",
       stacked_ ? "" : StrCat(" For uneven parts, give ", role, "_parts."));
}

bool Parts::in_rank_order() const {
  return std::all_of(whole_.begin(), whole_.begin() + dim_,
                     [](std::int64_t size) { return size == 1; });
}

Shape Parts::ShapeOf(int rank) const {
  Shape part;
  for (int dim = 0; dim < whole_.size(); ++dim) {
    if (dim != dim_) {
      part.push_back(whole_[dim]);
    } else if (!stacked_) {
      part.push_back(Length(rank));
    }
  }
  return part;
}

}  // namespace paddle_lite::distributed
