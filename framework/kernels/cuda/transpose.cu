// A row runs along the source's contiguous dimension and a column along the destination's. A block
// reads a tile by rows and writes it by columns, so both sides coalesce.
#include <algorithm>
#include <bit>

#include "framework/kernels/cuda/indexer.cuh"
#include "framework/kernels/cuda/launch.h"
#include "framework/kernels/cuda/movers.cuh"
#include "framework/kernels/cuda/transpose.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::gpu {
namespace {

constexpr int kSideBits = 6;  // Of a square tile. A thin one has the same area.
constexpr int kArea = 1 << 2 * kSideBits;
constexpr int kMostPadding = 1 << kSideBits;
constexpr int kLoadsInFlight = 8;

// Narrow elements take a whole bank of shared memory each.
template <typename Mover>
using Slot = Unsigned<sizeof(typename Mover::Word) == 8 ? 8 : 4>;

template <typename Index>
struct Side {
  Index size;
  Index dst_step;
  Index src_step;
  Divider<Index> tiles;
  unsigned bits;       // A tile spans 1 << bits elements.
  unsigned slot_step;  // Between neighbours in shared memory.
};

template <typename Index>
struct Tiling {
  Side<Index> row;
  Side<Index> column;
  Indexer<Index> batch;
  Index count;
};

template <typename Mover, typename Index>
__global__ void __launch_bounds__(kThreads)
    TransposeKernel(std::byte* __restrict__ dst, const std::byte* __restrict__ src,
                    const __grid_constant__ Tiling<Index> tiling, const Mover mover) {
  __shared__ Slot<Mover> slots[kArea + kMostPadding];
  const Side<Index>& row = tiling.row;
  const Side<Index>& column = tiling.column;
  for (Index tile = blockIdx.x; tile < tiling.count; tile += gridDim.x) {
    Index rest = tile;
    const Index x0 = Divide(rest, row.tiles) << row.bits;
    const Index y0 = Divide(rest, column.tiles) << column.bits;
    Index to[1];
    Index from[1];
    tiling.batch.Locate(rest, 0, to, from);
    to[0] += x0 * row.dst_step + y0 * column.dst_step;
    from[0] += x0 * row.src_step + y0 * column.src_step;
    const auto width = static_cast<unsigned>(min(row.size - x0, Index{kArea}));
    const auto height = static_cast<unsigned>(min(column.size - y0, Index{kArea}));

#pragma unroll 1
    for (unsigned first = threadIdx.x; first < kArea; first += kLoadsInFlight * kThreads) {
      Slot<Mover> loaded[kLoadsInFlight] = {};
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const unsigned y = (first + i * kThreads) >> row.bits;
        const unsigned x = first + i * kThreads - (y << row.bits);
        if (x < width && y < height) {
          loaded[i] = mover.Load(Advance(src, from[0] + x * row.src_step + y * column.src_step));
        }
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const unsigned y = (first + i * kThreads) >> row.bits;
        const unsigned x = first + i * kThreads - (y << row.bits);
        slots[x * row.slot_step + y * column.slot_step] = loaded[i];
      }
    }
    __syncthreads();

#pragma unroll Mover::kUnroll
    for (unsigned first = 0; first < kArea; first += kThreads) {
      const unsigned x = (first + threadIdx.x) >> column.bits;
      const unsigned y = first + threadIdx.x - (x << column.bits);
      if (x < width && y < height) {
        mover.Store(Advance(dst, to[0] + x * row.dst_step + y * column.dst_step),
                    slots[x * row.slot_step + y * column.slot_step]);
      }
    }
    __syncthreads();
  }
}

// `banks` is how many slots shared memory serves at once.
template <typename Index>
Tiling<Index> PlanTiles(const CopyPlan& plan, int along, unsigned banks) {
  const int last = plan.rank - 1;
  const bool flat = plan.dims[last] <= plan.dims[along];
  const auto thinnest = static_cast<std::uint64_t>(std::min(plan.dims[last], plan.dims[along]));
  const unsigned short_bits = std::min<unsigned>(kSideBits, std::bit_width(thinnest - 1));
  const unsigned long_bits = 2 * kSideBits - short_bits;
  // A warp that goes across the lines of the tile takes banks >> short_bits slots from each, and
  // this padding starts each line in the bank after the last that the one before it uses.
  const unsigned pitch = (1U << long_bits) + std::max(1U, banks >> short_bits);

  const auto side = [&](int d, bool is_long) {
    const unsigned bits = is_long ? long_bits : short_bits;
    return Side<Index>{static_cast<Index>(plan.dims[d]),
                       static_cast<Index>(plan.dst_strides[d] * SizeOf(plan.dst_dtype)),
                       static_cast<Index>(plan.src_strides[d] * SizeOf(plan.src_dtype)),
                       Divider<Index>::By(DivideUp(plan.dims[d], std::int64_t{1} << bits)),
                       bits,
                       is_long ? 1 : pitch};
  };
  Tiling<Index> tiling = {side(along, flat), side(last, !flat)};
  for (int d = last - 1; d >= 0; --d) {
    if (d != along) tiling.batch.Add(plan, d);
  }
  tiling.count = tiling.row.tiles.divisor * tiling.column.tiles.divisor * tiling.batch.count;
  return tiling;
}

template <typename Index, typename Mover>
void LaunchTiles(const CopyPlan& plan, int along, Mover mover, const Stream& stream) {
  const Tiling<Index> tiling = PlanTiles<Index>(plan, along, 128 / sizeof(Slot<Mover>));
  Launch(TransposeKernel<Mover, Index>, GridSize(tiling.count, stream), stream,
         static_cast<std::byte*>(plan.dst), static_cast<const std::byte*>(plan.src), tiling, mover);
}

}  // namespace

void Transpose(const CopyPlan& plan, int along, const Stream& stream) {
  VisitElementMover(plan.dst_dtype, plan.src_dtype, [&](auto mover) {
    if (Fits32Bits(plan)) {
      LaunchTiles<std::uint32_t>(plan, along, mover, stream);
    } else {
      LaunchTiles<std::uint64_t>(plan, along, mover, stream);
    }
  });
}

}  // namespace paddle_lite::kernels::gpu
