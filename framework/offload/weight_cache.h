// A checkpoint's tensors on demand, within a budget.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../platform/export.h"
#include "../io/reader.h"

namespace paddle_lite {

namespace offload {
class Cache;
}  // namespace offload

struct WeightCacheOptions {
  // The most bytes of weights on the place: resident, on their way, or held by the caller.
  std::size_t budget = 0;
  // As in LoadOptions. The budgets count the bytes after the cast.
  std::optional<DType> dtype = std::nullopt;
  // On a device, the most bytes of weights to keep in pinned memory as well. Those are uploaded
  // again with no read, and the host does not wait for them.
  std::size_t pinned_budget = 0;
  // On the CPU, gives the file's own pages for a large weight that needs no conversion. That is
  // faster while the file is in the page cache, and brings it there. CheckpointReader::Map's rule
  // for the file applies.
  bool map = false;
};

// In bytes, but for the counts.
struct WeightCacheStats {
  // What the budget counts.
  std::size_t bytes = 0;
  std::size_t peak_bytes = 0;
  // What the pinned budget counts.
  std::size_t pinned_bytes = 0;
  // All that has been brought to the place, and the part of it that came from the files.
  std::size_t fetched_bytes = 0;
  std::size_t read_bytes = 0;
  // Calls of Get, and those that found their weight neither resident nor on its way.
  std::size_t gets = 0;
  std::size_t misses = 0;
};

// It learns the order in which weights are used, reads ahead on threads and a stream of its own,
// and evicts what is needed furthest ahead. It writes no file. Copies are the same cache.
// Thread-safe, but of no use in a forked child.
//
//   const WeightCache weights(CheckpointReader(path), place, {.budget = 1 << 30});
//   for (const std::string& name : layers) x = Matmul(x, weights.Get(name));
class PADDLE_LITE_API WeightCache {
 public:
  // Reads no weight.
  WeightCache(const CheckpointReader& reader, Place place, const WeightCacheOptions& options);

  // There is no empty cache: moving copies.
  WeightCache(const WeightCache&) = default;
  WeightCache& operator=(const WeightCache&) = default;

  // A contiguous, read-only tensor, which is held until it and its views are gone, and may outlive
  // the cache. On a device its upload may still be queued, and whatever uses it waits for that.
  //
  // Throws kResourceExhausted if the held weights leave no room for it. If its read fails, also
  // one that ran ahead, it throws that error, and the next call tries again.
  Tensor Get(std::string_view name) const;

  // Says that these are needed next, in this order, and returns at once. They are fetched as room
  // allows. Throws, doing nothing, for an unknown name.
  void Prefetch(const std::vector<std::string>& names) const;

  Place place() const;
  WeightCacheStats stats() const;

 private:
  friend struct WeightCacheAccess;

  explicit WeightCache(std::shared_ptr<offload::Cache> cache);

  std::shared_ptr<offload::Cache> cache_;
};

}  // namespace paddle_lite
