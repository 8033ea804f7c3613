#include "memory/pool/sizing.h"

#include <algorithm>

#include "memory/pool/buddy_allocator.h"
#include "memory/pool/thread_cache.h"

namespace paddle_lite::memory {
namespace {

constexpr std::size_t kHandlesInLimit = 2048;
// Handles and chunks that several blocks share stay this small a part of the pool or the limit, so
// that one live block cannot hold much of it.
constexpr std::size_t kSharedPart = 16;
constexpr std::size_t kLargestSharedChunk = 64 * kMiB;
// A chunk fits if its blocks leave at most this part of it over.
constexpr std::size_t kWastedPart = 64;

// cudaMalloc takes whole huge pages, so look for the number of blocks that leaves least over.
std::size_t FitToHugePages(std::size_t size, std::size_t least, std::size_t most) {
  const auto wasted = [&](std::size_t chunk) {
    return static_cast<double>(chunk % size) / static_cast<double>(chunk);
  };
  std::size_t best = least;
  for (std::size_t chunk = least; chunk <= most && wasted(best) > 1.0 / kWastedPart;
       chunk += kHugePage) {
    if (wasted(chunk) < wasted(best)) best = chunk;
  }
  return best;
}

}  // namespace

std::size_t PeakError(std::size_t limit) { return std::min(limit / 256, 64 * kMiB); }

bool IsWorthAPage(std::size_t size, std::size_t limit) {
  return size > kLargestClass || limit >= kSharedPart * kHugePage;
}

std::size_t HandleBytes(std::size_t limit, std::size_t granule) {
  return std::max(granule, RoundDown(limit / kHandlesInLimit, granule));
}

std::size_t LeastRoundedToPages(Place place, std::size_t limit) {
  return is_gpu_place(place) && HandleBytes(limit, kHugePage) > kHugePage ? 100 * kHugePage
                                                                          : SIZE_MAX;
}

std::size_t LeastDeviceGrowth(std::size_t handle_bytes, std::size_t reserved) {
  return std::min({handle_bytes, reserved / kSharedPart, kLeastWithOwnHandles});
}

std::size_t ChunkBytes(const ChunkNeed& need) {
  const std::size_t share = std::min(need.limit / kSharedPart, kLargestSharedChunk);
  const std::size_t shared = need.small ? kHugePage : BuddyAllocator::kSharedChunk;
  if (is_gpu_place(need.place) && (!need.small || share >= kHugePage)) {
    const std::size_t least = RoundUp(std::max(need.size, std::min(share, shared)), kHugePage);
    return need.repeats ? FitToHugePages(need.size, least, share) : least;
  }
  if (need.small) {
    const std::size_t count = std::max<std::size_t>(1, std::min(share, shared) / need.size);
    return RoundUp(count * need.size, need.granule);
  }
  // Pinned bytes are all resident, so chunks are exact until sizes are seen to vary.
  return RoundUp(need.size, need.outgrown ? kHugePage : need.granule);
}

std::size_t MostToKeep(std::size_t need, bool rising) {
  // Best fit spreads a training step over at most a third more, and the worst loops that we know
  // over 2.3 times their peak.
  return (rising ? need + need / 3 : 2 * need + need / 2) + kIdleMargin;
}

}  // namespace paddle_lite::memory
