// How much a pool takes from the system at a time, and how much it may keep.
#pragma once

#include <cstddef>

#include "platform/internal.h"

namespace paddle_lite::memory {

// A pool keeps this much idle memory whatever happens, which spares small pools the system calls.
inline constexpr std::size_t kIdleMargin = 32 * kMiB;

// How far `peak_allocated` may fall short, over all threads.
std::size_t PeakError(std::size_t limit);

// Under a limit of a few pages, a device's small blocks take chunks, which are finer.
bool IsWorthAPage(std::size_t size, std::size_t limit);

// The size that a large mapping's handles start from. Each costs time to make, and a block at
// either end of a hole holds on to one, so their number is the same under any limit.
std::size_t HandleBytes(std::size_t limit, std::size_t granule);
// A block of this size shares no handle with its neighbours but a page at either end.
inline constexpr std::size_t kLeastWithOwnHandles = 16 * kMiB;
// Where handles have several pages, a block from this size on is rounded up to whole pages. That
// costs it at most a hundredth, and keeps an embedding from putting every later weight across a
// page boundary, each at the price of one more handle.
std::size_t LeastRoundedToPages(Place place, std::size_t limit);
// What a device maps at least for a block below that, so that several share a handle.
std::size_t LeastDeviceGrowth(std::size_t handle_bytes, std::size_t reserved);

struct ChunkNeed {
  Place place;
  std::size_t size = 0;  // Of the block that it is for.
  std::size_t granule = 0;
  std::size_t limit = 0;
  bool small = false;
  bool repeats = false;   // The last chunk was for the same size.
  bool outgrown = false;  // There is an idle chunk that did not serve.
};
// A chunk that a whole number of such blocks nearly fill.
std::size_t ChunkBytes(const ChunkNeed& need);

// The most that a pool keeps as it grows, if its blocks have lately taken up to `need` bytes. While
// that is `rising`, the holes that the job leaves behind may never suit it again. Once it is level,
// they are likely to be a loop's, which would only map them again.
std::size_t MostToKeep(std::size_t need, bool rising);

}  // namespace paddle_lite::memory
