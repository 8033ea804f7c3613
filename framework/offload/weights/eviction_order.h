#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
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
  double distance;
};

// The weights that may be evicted. One counts as being its interval ahead or, once it has gone
// unused for longer, that long. So what is used least goes first, and so does what is used no more.
class EvictionOrder {
 public:
  explicit EvictionOrder(const WeightList& weights) : by_interval_(weights), by_age_(weights) {}

  bool contains(WeightId id) const { return by_age_.contains(id); }
  std::size_t bytes() const { return by_age_.bytes(); }

  // Neither allocates.
  void Add(WeightId id, double interval, UseHistory::Time last_use) noexcept;
  void Remove(WeightId id) noexcept;

  // The furthest that is not to be spared: of all, or of those with `bytes` bytes.
  std::optional<Victim> Furthest(UseHistory::Time now, std::optional<std::size_t> bytes,
                                 FunctionRef<bool(WeightId)> is_spared) const;

 private:
  // Weights by a number, all together and apart by size.
  class Ranking {
   public:
    explicit Ranking(const WeightList& weights);

    bool contains(WeightId id) const { return entries_[id].of_size.empty(); }
    std::size_t bytes() const { return bytes_; }
    void Add(WeightId id, double number) noexcept;
    void Remove(WeightId id) noexcept;
    // With its number for a distance.
    std::optional<Victim> Highest(std::optional<std::size_t> bytes,
                                  FunctionRef<bool(WeightId)> is_spared) const;

   private:
    // It starts with a size, or with kAnySize.
    using Key = std::tuple<std::size_t, double, WeightId>;
    using Keys = std::set<Key, std::greater<>>;
    static constexpr std::size_t kAnySize = SIZE_MAX;

    struct Entry {
      std::size_t bytes;
      double number;
      // They hold its two keys while those are out of the set.
      Keys::node_type of_size;
      Keys::node_type of_any_size;
    };

    std::vector<Entry> entries_;
    Keys keys_;
    std::size_t bytes_ = 0;
  };

  Ranking by_interval_;
  Ranking by_age_;  // By the negated time of the last use.
};

}  // namespace paddle_lite::offload
