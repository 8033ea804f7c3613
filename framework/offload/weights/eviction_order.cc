#include "framework/offload/weights/eviction_order.h"

#include <cmath>
#include <utility>

namespace paddle_lite::offload {

void EvictionOrder::Add(WeightId id, double interval, UseHistory::Time last_use) noexcept {
  by_interval_.Add(id, interval);
  by_age_.Add(id, -static_cast<double>(last_use));
}

void EvictionOrder::Remove(WeightId id) noexcept {
  by_interval_.Remove(id);
  by_age_.Remove(id);
}

std::optional<Victim> EvictionOrder::Furthest(UseHistory::Time now,
                                              std::optional<std::size_t> bytes,
                                              FunctionRef<bool(WeightId)> is_spared) const {
  const std::optional<Victim> rarest = by_interval_.Highest(bytes, is_spared);
  std::optional<Victim> oldest = by_age_.Highest(bytes, is_spared);
  if (!rarest || !oldest) return std::nullopt;
  oldest->distance += static_cast<double>(now);
  return oldest->distance > rarest->distance ? oldest : rarest;
}

EvictionOrder::Ranking::Ranking(const WeightList& weights) {
  const auto make_node = [&] { return keys_.extract(keys_.emplace().first); };
  entries_.reserve(weights.size());
  for (WeightId id = 0; id < weights.size(); ++id) {
    entries_.push_back({weights[id].bytes(), 0, make_node(), make_node()});
  }
}

void EvictionOrder::Ranking::Add(WeightId id, double number) noexcept {
  Entry& entry = entries_[id];
  entry.number = number;
  entry.of_size.value() = {entry.bytes, number, id};
  entry.of_any_size.value() = {kAnySize, number, id};
  keys_.insert(std::exchange(entry.of_size, {}));
  keys_.insert(std::exchange(entry.of_any_size, {}));
  bytes_ += entry.bytes;
}

void EvictionOrder::Ranking::Remove(WeightId id) noexcept {
  if (!contains(id)) return;
  Entry& entry = entries_[id];
  entry.of_size = keys_.extract({entry.bytes, entry.number, id});
  entry.of_any_size = keys_.extract({kAnySize, entry.number, id});
  bytes_ -= entry.bytes;
}

std::optional<Victim> EvictionOrder::Ranking::Highest(std::optional<std::size_t> bytes,
                                                      FunctionRef<bool(WeightId)> is_spared) const {
  const std::size_t wanted = bytes.value_or(kAnySize);
  for (auto key = keys_.lower_bound({wanted, HUGE_VAL, 0}); key != keys_.end(); ++key) {
    const auto [size, number, id] = *key;
    if (size != wanted) break;
    if (!is_spared(id)) return Victim{id, number};
  }
  return std::nullopt;
}

}  // namespace paddle_lite::offload
