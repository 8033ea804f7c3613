#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "framework/tensor/tensor.h"

namespace paddle_lite::distributed {

// How a tensor divides into a part for each rank.
class Parts {
 public:
  struct Call {
    std::string_view name;
    int rank;
    int ranks;
    int dim;  // As the application gave it.
  };

  // Throws unless `whole` divides so. `role` is "input" or "output". `lengths` is empty for equal
  // parts, and outlives this object. `own` is the shape that this rank's part must have, or null.
  Parts(const Call& call, std::string_view role, const Shape& whole,
        std::span<const std::int64_t> lengths, const Shape* own);

  int ranks() const { return ranks_; }
  int dim() const { return dim_; }
  // Whether the parts lack `dim`, along which the whole has one index for each.
  bool stacked() const { return stacked_; }
  bool equal() const { return lengths_.empty(); }
  // Whether they follow each other in a contiguous whole.
  bool in_rank_order() const;

  // Along `dim`.
  std::int64_t Length(int rank) const { return equal() ? whole_[dim_] / ranks_ : lengths_[rank]; }
  Shape ShapeOf(int rank) const;

 private:
  void CheckLengths(const Call& call, std::string_view role) const;
  void CheckOwn(const Call& call, std::string_view role, const Shape& own) const;

  Shape whole_;
  std::span<const std::int64_t> lengths_;
  int ranks_;
  int dim_ = 0;
  bool stacked_;
};

}  // namespace paddle_lite::distributed
