// Which ranks a rank's total of a norm covers, as it passes through one group after another.
//
// Each rank draws a random number, and a total is known by the sum of its ranks' numbers. After one
// group, any two totals are the same or share no rank, so the sums tell the second group all that
// it needs. Only a third can meet totals that overlap in part, so the numbers themselves are
// exchanged only in a call that has three groups or more.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "framework/distributed/process_group.h"

namespace paddle_lite {

class RankCoverage {
 public:
  explicit RankCoverage(std::size_t groups);

  // What the group's other ranks need to know of this one's total.
  std::uint64_t tag() const;

  // Collective, with every rank's tag. Says whether this rank is the first to hold its total, and
  // so contributes it. Throws on all if two totals overlap in part.
  bool Join(const ProcessGroup& group, std::vector<std::uint64_t> tags);

 private:
  std::vector<std::vector<std::uint64_t>> GatherNumbers(const ProcessGroup& group) const;

  const bool has_third_group_;
  std::vector<std::uint64_t> numbers_;  // Even, and sorted.
};

}  // namespace paddle_lite
