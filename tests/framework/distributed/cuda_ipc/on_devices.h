#pragma once

#include <cstdint>
#include <functional>

#include "tests/support/ranks.h"

namespace paddle_lite::test {

// OnRanks, with a device for each rank.
inline void OnDevices(int ranks, const std::function<void(const ProcessGroup&, Place)>& body,
                      int killed = World::kNone) {
  SKIP_WITHOUT(kGpu0);
  OnRanks({.size = ranks, .killed = killed},
          [&](const ProcessGroup& group) { body(group, PlaceOfRank(kGpu0.kind(), group)); });
}

inline Tensor Symmetric(const ProcessGroup& group, Place place, std::int64_t count, int value) {
  Tensor tensor = SymmetricEmpty({count}, DType::kFloat32, place, group);
  tensor.Fill(value);
  return tensor;
}

}  // namespace paddle_lite::test
