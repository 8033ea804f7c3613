#include "framework/offload/weight_cache.h"

#include <utility>

#include "framework/offload/weights/cache.h"
#include "framework/offload/weights/weight_cache_access.h"

namespace paddle_lite {

WeightCache::WeightCache(const CheckpointReader& reader, Place place,
                         const WeightCacheOptions& options)
    : cache_(offload::Cache::Make({reader, options.dtype}, place, options, /*kept=*/0)) {}

WeightCache::WeightCache(std::shared_ptr<offload::Cache> cache) : cache_(std::move(cache)) {}

WeightCache WeightCacheAccess::Make(const CheckpointReader& reader,
                                    std::vector<offload::Weight> weights, Place place,
                                    const WeightCacheOptions& options, std::size_t kept) {
  return WeightCache(offload::Cache::Make({reader, std::move(weights)}, place, options, kept));
}

Tensor WeightCache::Get(std::string_view name) const { return cache_->Get(name); }

void WeightCache::Prefetch(const std::vector<std::string>& names) const { cache_->Prefetch(names); }

Place WeightCache::place() const { return cache_->place(); }

WeightCacheStats WeightCache::stats() const { return cache_->stats(); }

}  // namespace paddle_lite
