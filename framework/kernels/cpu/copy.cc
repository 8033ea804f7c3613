#include <bit>
#include <cstring>
#include <utility>

#include "framework/kernels/cpu/cast.h"
#include "framework/kernels/cpu/kernels.h"
#include "framework/kernels/cpu/runs.h"
#include "framework/kernels/cpu/transpose.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::cpu {
namespace {

using Index = std::int64_t;

// Read and written bytes of one task. A copy of up to twice this stays on one thread.
constexpr std::size_t kTaskBytes = 512 * kKiB;
constexpr std::size_t kLargestTile = 32 * kKiB;
// Elements that pass through a buffer on the stack at once.
constexpr Index kBuffered = 512;

// Writes runs of one plan's elements, casting them if need be.
class RunWriter {
 public:
  RunWriter(const CopyPlan& plan, bool past_cache)
      : dst_width_(SizeOf(plan.dst_dtype)),
        src_width_(SizeOf(plan.src_dtype)),
        cast_(plan.dst_dtype == plan.src_dtype ? nullptr
                                               : FindCast(plan.dst_dtype, plan.src_dtype)),
        streaming_cast_(past_cache ? FindStreamingCast(plan.dst_dtype, plan.src_dtype) : nullptr),
        past_cache_(past_cache) {}

  std::size_t dst_width() const { return dst_width_; }
  std::size_t src_width() const { return src_width_; }
  bool past_cache() const { return past_cache_; }

  void Dense(std::byte* dst, const std::byte* src, Index count) const {
    const std::size_t bytes = count * dst_width_;
    // A line that is written only in part has to be read anyway.
    const bool stream = past_cache_ && (bytes >= kKiB || (Address(dst) | bytes) % kCacheLine == 0);
    if (cast_ == nullptr)
      return stream ? memory::StreamCopy(dst, src, bytes) : void(std::memcpy(dst, src, bytes));
    if (!stream) return cast_(dst, src, count);
    const auto head = static_cast<Index>(std::min(bytes, -Address(dst) % kCacheLine) / dst_width_);
    if (head > 0) cast_(dst, src, head);
    dst += head * dst_width_;
    src += head * src_width_;
    count -= head;
    if (streaming_cast_ != nullptr) return streaming_cast_(dst, src, count);
    // Short pieces let the next one's loads overlap this one's stores.
    alignas(kCacheLine) std::byte buffer[kKiB];
    const auto piece = static_cast<Index>(sizeof(buffer) / dst_width_);
    for (Index done = 0; done < count; done += piece) {
      const Index size = std::min(piece, count - done);
      cast_(buffer, src + done * src_width_, size);
      memory::StreamCopy(dst + done * dst_width_, buffer, size * dst_width_);
    }
  }

  void Strided(std::byte* dst, Index dst_stride, const std::byte* src, Index src_stride,
               Index count) const {
    if (dst_stride == 1 && src_stride == 1) return Dense(dst, src, count);
    if (cast_ == nullptr && !(past_cache_ && dst_stride == 1 && count >= kBuffered)) {
      return MoveElements(dst_width_, dst, dst_stride, src, src_stride, count);
    }
    alignas(kCacheLine) std::byte gathered[kBuffered * kWidestElement];
    alignas(kCacheLine) std::byte converted[kBuffered * kWidestElement];
    for (Index done = 0; done < count; done += kBuffered) {
      const Index size = std::min(kBuffered, count - done);
      std::byte* to = Advance(dst, done * dst_stride, dst_width_);
      if (src_stride != 0 || done == 0) {
        const std::byte* from = Advance(src, done * src_stride, src_width_);
        MoveElements(src_width_, gathered, 1, from, src_stride, size);
      }
      if (dst_stride == 1) {
        Dense(to, gathered, size);
      } else {
        cast_(converted, gathered, size);
        MoveElements(dst_width_, to, dst_stride, converted, 1, size);
      }
    }
  }

  // The same for any addresses. A cast sees only aligned buffers.
  void Unaligned(std::byte* dst, Index dst_stride, const std::byte* src, Index src_stride,
                 Index count) const {
    if (cast_ == nullptr) return MoveUnaligned(dst_width_, dst, dst_stride, src, src_stride, count);
    alignas(kCacheLine) std::byte gathered[kBuffered * kWidestElement];
    alignas(kCacheLine) std::byte converted[kBuffered * kWidestElement];
    for (Index done = 0; done < count; done += kBuffered) {
      const Index size = std::min(kBuffered, count - done);
      const std::byte* from = Advance(src, done * src_stride, src_width_);
      std::byte* to = Advance(dst, done * dst_stride, dst_width_);
      MoveUnaligned(src_width_, gathered, 1, from, src_stride, size);
      cast_(converted, gathered, size);
      MoveUnaligned(dst_width_, to, dst_stride, converted, 1, size);
    }
  }

  // Shares `units` of work, which move `bytes` in all, among the threads.
  template <typename Work>
  void Share(Index units, std::size_t bytes, const Work& work) const {
    const auto tasks = static_cast<Index>(bytes <= 2 * kTaskBytes ? 1 : bytes / kTaskBytes);
    // Whole cache lines, where the units are elements.
    const Index step =
        units < 1024 * tasks ? DivideUp(units, tasks) : RoundUp(DivideUp(units, tasks), kCacheLine);
    ParallelFor(DivideUp(units, step), [&](std::size_t task) {
      const Index begin = static_cast<Index>(task) * step;
      work(begin, std::min(units, begin + step));
      if (past_cache_) memory::StreamFence();
    });
  }

 private:
  std::size_t dst_width_;
  std::size_t src_width_;
  CastFunction cast_;
  CastFunction streaming_cast_;
  bool past_cache_;
};

template <auto kWriteRun>
void CopyRuns(const CopyPlan& plan, const RunWriter& writer, std::size_t bytes) {
  const int last = plan.rank - 1;
  writer.Share(plan.numel, bytes, [&](Index begin, Index end) {
    ForEachRun<2>(plan.rank, plan.dims, {plan.dst_strides, plan.src_strides}, begin, end,
                  [&](const std::array<Index, 2>& at, Index count) {
                    (writer.*kWriteRun)(Advance(plan.dst, at[0], writer.dst_width()),
                                        plan.dst_strides[last],
                                        Advance(plan.src, at[1], writer.src_width()),
                                        plan.src_strides[last], count);
                  });
  });
}

// In the source's rows, each of which runs along dimension `along`.
struct TileShape {
  Index rows;
  Index columns;
  bool direct;  // From the registers to the destination, with no buffer.
  // Rows that are read past the tile, so that each run can be moved to start on a cache line.
  Index overlap;
};

TileShape ChooseTile(const CopyPlan& plan, int along, const RunWriter& writer) {
  // Cached stores cost much the same anywhere, so a tile can be small and have few rows to
  // prefetch. Streamed ones are cheap only as whole lines, and cheapest in long runs.
  const bool small = !writer.past_cache();
  const bool direct = small && plan.dst_dtype == plan.src_dtype;
  const std::size_t run_bytes = direct ? kCacheLine : small ? 2 * kCacheLine : 8 * kCacheLine;
  const auto few = static_cast<Index>(run_bytes / std::min(writer.src_width(), writer.dst_width()));
  const Index length = plan.dims[along];
  const Index height = plan.dims[plan.rank - 1];
  const std::size_t tile_bytes = kLargestTile / (small ? 8 : height < few ? 2 : 1);
  const auto capacity = static_cast<Index>(tile_bytes / writer.src_width());
  const Index least = std::min(few, capacity / 16);
  const Index rows = std::min(height, std::max(least, capacity / length / least * least));
  const auto fit = static_cast<std::size_t>(capacity / rows);

  std::uintptr_t starts = Address(plan.dst);
  for (int dim = 0; dim < plan.rank - 1; ++dim)
    starts |= plan.dst_strides[dim] * writer.dst_width();
  const bool shifts = !small && rows < height && starts % kCacheLine != 0;
  return {rows, std::cmp_less_equal(length, fit) ? length : static_cast<Index>(std::bit_floor(fit)),
          direct, shifts ? static_cast<Index>(kCacheLine / writer.dst_width()) : 0};
}

// The source runs along dimension `along`, and the destination along the last. Tiles let both
// sides move whole cache lines.
void CopyTiles(const CopyPlan& plan, int along, const RunWriter& writer, std::size_t bytes) {
  const int last = plan.rank - 1;
  const std::size_t width = writer.src_width();
  const TileShape tile = ChooseTile(plan, along, writer);
  const Index rows = tile.rows;
  const Index columns = tile.columns;

  // The tiles as a plan of their own, with those that follow each other in the source last.
  CopyPlan tiles = plan;
  tiles.dims[along] = DivideUp(plan.dims[last], rows);
  tiles.dst_strides[along] = rows;
  tiles.src_strides[along] = rows * plan.src_strides[last];
  tiles.dims[last] = DivideUp(plan.dims[along], columns);
  tiles.dst_strides[last] = columns * plan.dst_strides[along];
  tiles.src_strides[last] = columns;
  Index first_row[kMaxDims] = {};
  Index first_column[kMaxDims] = {};
  first_row[along] = rows;
  first_column[last] = columns;
  const Index count =
      plan.numel / plan.dims[last] / plan.dims[along] * tiles.dims[last] * tiles.dims[along];

  const TransposeFunction transpose = FindTranspose(width);
  const Index src_stride = plan.src_strides[last];
  const Index dst_stride = plan.dst_strides[along];
  const auto copy_strip = [&](const std::array<Index, 4>& at, Index strip_tiles) {
    // A tile has at least twice as many rows as its overlap.
    alignas(kCacheLine) std::byte buffer[kLargestTile * 3 / 2];
    const Index left = plan.dims[last] - at[2];
    const Index height = std::min(rows + tile.overlap, left);
    const Index length = std::min(strip_tiles * columns, plan.dims[along] - at[3]);
    const bool in_bands = writer.past_cache() && height > 16 && columns > 4;
    for (Index column = 0; column < length; column += columns) {
      const Index size = std::min(columns, length - column);
      const std::byte* src = Advance(plan.src, at[1] + column, width);
      std::byte* dst = Advance(plan.dst, at[0] + column * dst_stride, writer.dst_width());
      // A core follows only a few streams by itself, so the next tile's rows are asked for.
      Index fetched = column + columns < length ? 0 : height;
      const auto fetch_row = [&] {
        const std::byte* next = Advance(src, fetched++ * src_stride + columns, width);
        for (std::size_t at_byte = 0; at_byte < columns * width; at_byte += kCacheLine)
          __builtin_prefetch(next + at_byte, 0, 2);
      };
      while (!in_bands && fetched < height) fetch_row();
      if (tile.direct) {
        transpose({dst, src, dst_stride, src_stride, height, size});
        continue;
      }
      transpose({buffer, src, height, src_stride, height, size, in_bands});
      if (!in_bands && dst_stride == height && tile.overlap == 0) {
        writer.Dense(dst, buffer, size * height);
        continue;
      }
      for (Index run = 0; run < size; ++run, dst = Advance(dst, dst_stride, writer.dst_width())) {
        // Spread among the stores, so that memory is read and written at once.
        while (fetched * size < (run + 1) * height) fetch_row();
        // The tile before has written up to the first line's start.
        const Index shift = tile.overlap == 0 ? 0 : -Address(dst) % kCacheLine / writer.dst_width();
        const Index begin = at[2] == 0 ? 0 : shift;
        const Index end = std::min(rows + shift, left);
        if (begin >= end) continue;
        writer.Dense(Advance(dst, begin, writer.dst_width()),
                     Advance(buffer, run * height + begin, width), end - begin);
      }
    }
  };
  writer.Share(count, bytes, [&](Index begin, Index end) {
    ForEachRun<4>(plan.rank, tiles.dims,
                  {tiles.dst_strides, tiles.src_strides, first_row, first_column}, begin, end,
                  copy_strip);
  });
}

}  // namespace

void Copy(const CopyPlan& plan) {
  if (plan.dense() && plan.dst_dtype == plan.src_dtype) {
    return memory::HostCopy(plan.dst, plan.src, plan.numel * SizeOf(plan.dst_dtype));
  }
  const bool repeats = plan.src_strides[plan.rank - 1] == 0;
  const std::size_t bytes =
      plan.numel * (SizeOf(plan.dst_dtype) + (repeats ? 0 : SizeOf(plan.src_dtype)));
  const RunWriter writer(plan, ExceedsCache(bytes));
  if (!IsAligned(plan.dst, plan.dst_dtype) || !IsAligned(plan.src, plan.src_dtype)) {
    return CopyRuns<&RunWriter::Unaligned>(plan, writer, bytes);
  }
  const int along = TransposedDim(plan);
  if (along < 0) return CopyRuns<&RunWriter::Strided>(plan, writer, bytes);
  CopyTiles(plan, along, writer, bytes);
}

void Fill(const Elements& elements, std::uint64_t bits) {
  VisitWidth(SizeOf(elements.dtype), [&]<typename T>(T) {
    alignas(sizeof(T)) T value = {};
    std::memcpy(&value, &bits, std::min(sizeof(T), sizeof(bits)));
    CopyPlan plan = {elements.data,  &value,        elements.dtype,
                     elements.dtype, elements.rank, elements.numel};
    std::copy_n(elements.dims, elements.rank, plan.dims);
    std::copy_n(elements.strides, elements.rank, plan.dst_strides);
    Copy(plan);
  });
}

}  // namespace paddle_lite::kernels::cpu
