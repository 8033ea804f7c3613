// The library's own way to make a WeightCache.
#pragma once

#include <cstddef>
#include <vector>

#include "framework/offload/weight_cache.h"
#include "framework/offload/weights/weight_list.h"

namespace paddle_lite {

struct WeightCacheAccess {
  // A cache of `weights`, which have their own dtypes, in place of the checkpoint's tensors. The
  // caller spends `kept` bytes of the budget on other tensors.
  static WeightCache Make(const CheckpointReader& reader, std::vector<offload::Weight> weights,
                          Place place, const WeightCacheOptions& options, std::size_t kept);
};

}  // namespace paddle_lite
