#include "framework/io/read/strided_read.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "framework/kernels/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

// It stays in the core's cache between the read and the cast.
constexpr std::size_t kWindow = 256 * kKiB;
// A shorter gap saves the disk no page.
constexpr std::size_t kLeastSkipped = 4 * kKiB;

}  // namespace

void ReadStrided(const InputFile& file, std::size_t offset, const StridedRead& strided,
                 std::size_t first, std::size_t count, std::byte* destination) {
  const std::size_t from_width = SizeOf(strided.from);
  const std::size_t to_width = SizeOf(strided.to);
  const kernels::cpu::CastFunction cast =
      strided.from == strided.to ? nullptr : kernels::cpu::FindCast(strided.to, strided.from);
  const std::size_t gap = strided.stride - strided.run;
  const bool skips = gap * from_width >= kLeastSkipped;
  // Positions count elements from `offset`.
  const auto position = [&](std::size_t index) { return index + index / strided.run * gap; };
  const std::size_t end = position(first + count - 1) + 1;
  std::size_t at = position(first);
  std::size_t run_end = first / strided.run * strided.stride + strided.run;

  const std::size_t capacity = std::min(kWindow / from_width, end - at);
  const auto window = std::make_unique_for_overwrite<std::byte[]>(capacity * from_width);
  std::size_t window_begin = 0;
  std::size_t window_end = 0;
  while (at < end) {
    std::size_t stop = std::min(run_end, end);
    if (skips && cast == nullptr) {
      file.Read(offset + at * from_width, destination, (stop - at) * from_width);
    } else {
      if (at >= window_end) {
        window_begin = at;
        window_end = std::min(at + capacity, skips ? stop : end);
        file.Read(offset + at * from_width, window.get(), (window_end - at) * from_width);
      }
      stop = std::min(stop, window_end);
      const std::byte* source = window.get() + (at - window_begin) * from_width;
      if (cast != nullptr) {
        cast(destination, source, static_cast<std::int64_t>(stop - at));
      } else {
        std::memcpy(destination, source, (stop - at) * from_width);
      }
    }
    destination += (stop - at) * to_width;
    at = stop;
    if (at == run_end) {
      at += gap;
      run_end += strided.stride;
    }
  }
}

}  // namespace paddle_lite::io
