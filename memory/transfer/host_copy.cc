#include "memory/transfer/host_copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "platform/internal.h"

// Highway compiles the code below once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "memory/transfer/host_copy.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_lite::memory::HWY_NAMESPACE {

void StreamLines(std::uint8_t* dst, const std::uint8_t* src, std::size_t bytes) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::CappedTag<std::uint8_t, kCacheLine> d;
  const std::size_t head = std::min(bytes, RoundUp(Address(dst), kCacheLine) - Address(dst));
  const std::size_t end = head + RoundDown(bytes - head, kCacheLine);
  if (head > 0) std::memcpy(dst, src, head);
  for (std::size_t i = head; i < end; i += hn::Lanes(d))
    hn::Stream(hn::LoadU(d, src + i), d, dst + i);
  if (end < bytes) std::memcpy(dst + end, src + end, bytes - end);
}

}  // namespace paddle_lite::memory::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle_lite::memory {

// What one thread copies at a time: a huge page, or little enough for threads to finish together.
constexpr std::size_t kStreamedPiece = 2 * kMiB;
constexpr std::size_t kCachedPiece = 512 * kKiB;

HWY_EXPORT(StreamLines);

void StreamCopy(void* dst, const void* src, std::size_t bytes) {
  HWY_DYNAMIC_DISPATCH(StreamLines)
  (static_cast<std::uint8_t*>(dst), static_cast<const std::uint8_t*>(src), bytes);
}

void StreamFence() { hwy::FlushStream(); }

void HostCopy(void* dst, const void* src, std::size_t bytes) {
  if (bytes < kLeastParallelCopy || ByteRange::Of(dst, bytes).Overlaps(ByteRange::Of(src, bytes))) {
    std::memmove(dst, src, bytes);
    return;
  }
  const bool past_cache = ExceedsCache(2 * bytes);
  const std::size_t piece = past_cache ? kStreamedPiece : kCachedPiece;
  ParallelFor(DivideUp(bytes, piece), [&](std::size_t index) {
    const std::size_t offset = index * piece;
    auto* to = static_cast<std::uint8_t*>(dst) + offset;
    const auto* from = static_cast<const std::uint8_t*>(src) + offset;
    const std::size_t size = std::min(piece, bytes - offset);
    if (past_cache) {
      StreamCopy(to, from, size);
      StreamFence();
    } else {
      std::memcpy(to, from, size);
    }
  });
}

}  // namespace paddle_lite::memory
#endif
