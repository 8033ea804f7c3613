#pragma once

#include <cstdint>
#include <vector>

#include "framework/distributed/calls/collective_request.h"

namespace paddle_lite::distributed {

// The shape of what each rank sends to each, and of what each expects, in a collective whose ranks
// may give different ones.
class PartShapes {
 public:
  // With this rank's alone.
  PartShapes(const Group& group, const CollectiveRequest& request, const CheckedRequest& checked);

  // Agrees on `announcement` and gets the other ranks'. If a rank expects another shape than it is
  // sent, all throw and the group is closed.
  void Exchange(Group& group, const Announcement& announcement);

  // The elements that `from` sends to `to`, after Exchange.
  std::int64_t Count(int from, int to) const;

 private:
  enum Direction : std::uint8_t { kSent, kExpected };

  void Append(const Tensor* tensor, const std::optional<Parts>& parts,
              std::optional<int> only_with);
  // No elements if the two exchange nothing.
  Shape ShapeOf(int rank, Direction direction, int other) const;

  const int ranks_;
  // For each direction: a shape, as its size and kMaxRank values; the dimension in which the other
  // ranks' parts differ, or -1; and each one's length there, or -1 if it has no part.
  std::vector<std::int64_t> mine_;
  std::vector<std::int64_t> all_;
};

}  // namespace paddle_lite::distributed
