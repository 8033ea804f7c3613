#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "framework/offload/weights/use_history.h"
#include "platform/internal.h"

namespace paddle_lite::offload {

// A weight that could go, and in how many uses it is likely to be missed.
struct Victim {
  WeightId id;
  UseHistory::Time distance;
};

// The weights that may be evicted, by when they are due. One that is overdue counts as being that
// far ahead, so what has fallen out of use goes in the end.
class EvictionOrder {
 public:
  explicit EvictionOrder(const WeightList& weights);

  bool contains(WeightId id) const { return !entries_[id].is_out(); }
  std::size_t bytes() const { return bytes_; }

  // Neither allocates.
  void Add(WeightId id, UseHistory::Time due) noexcept;
  void Remove(WeightId id) noexcept;

  // The furthest from `now` that is not to be spared: of all, or of those with `bytes` bytes.
  std::optional<Victim> Furthest(UseHistory::Time now, std::optional<std::size_t> bytes,
                                 FunctionRef<bool(WeightId)> is_spared) const;

 private:
  // The group is a size, or kAnySize. Each weight is in both of its groups.
  using Key = std::tuple<std::size_t, UseHistory::Time, WeightId>;
  static constexpr std::size_t kAnySize = SIZE_MAX;

  struct Entry {
    std::size_t bytes;
    UseHistory::Time due;
    // They hold its two keys while those are out of the set.
    std::set<Key>::node_type of_size;
    std::set<Key>::node_type of_any_size;

    bool is_out() const { return !of_size.empty(); }
  };

  std::vector<Entry> entries_;
  std::set<Key> keys_;
  std::size_t bytes_ = 0;
};

}  // namespace paddle_lite::offload
