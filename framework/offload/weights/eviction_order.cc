#include "framework/offload/weights/eviction_order.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <utility>

namespace paddle_lite::offload {

EvictionOrder::EvictionOrder(const WeightList& weights) {
  const auto make_node = [&] { return keys_.extract(keys_.emplace().first); };
  entries_.reserve(weights.size());
  for (WeightId id = 0; id < weights.size(); ++id) {
    entries_.push_back({weights[id].bytes(), 0, make_node(), make_node()});
  }
}

void EvictionOrder::Add(WeightId id, UseHistory::Time due) noexcept {
  Entry& entry = entries_[id];
  entry.due = due;
  entry.of_size.value() = {entry.bytes, due, id};
  entry.of_any_size.value() = {kAnySize, due, id};
  keys_.insert(std::exchange(entry.of_size, {}));
  keys_.insert(std::exchange(entry.of_any_size, {}));
  bytes_ += entry.bytes;
}

void EvictionOrder::Remove(WeightId id) noexcept {
  Entry& entry = entries_[id];
  if (entry.is_out()) return;
  entry.of_size = keys_.extract({entry.bytes, entry.due, id});
  entry.of_any_size = keys_.extract({kAnySize, entry.due, id});
  bytes_ -= entry.bytes;
}

std::optional<Victim> EvictionOrder::Furthest(UseHistory::Time now,
                                              std::optional<std::size_t> bytes,
                                              FunctionRef<bool(WeightId)> is_spared) const {
  const std::size_t group = bytes.value_or(kAnySize);
  const auto end = keys_.lower_bound({group, INT64_MAX, 0});
  const auto may_go = [&](const Key& key) { return !is_spared(std::get<2>(key)); };
  const auto earliest = std::find_if(keys_.lower_bound({group, INT64_MIN, 0}), end, may_go);
  if (earliest == end) return std::nullopt;
  const auto latest = std::find_if(std::make_reverse_iterator(end), keys_.rend(), may_go);
  const auto as_victim = [&](const Key& key) {
    return Victim{std::get<2>(key), std::abs(std::get<1>(key) - now)};
  };
  return std::ranges::max(as_victim(*latest), as_victim(*earliest), {}, &Victim::distance);
}

}  // namespace paddle_lite::offload
