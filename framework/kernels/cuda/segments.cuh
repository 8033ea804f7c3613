// The device's side of segments.h.
#pragma once

#include "framework/kernels/cuda/device.cuh"
#include "framework/kernels/cuda/segments.h"

namespace paddle_lite::kernels::gpu {

// One thread's share of a chunk.
struct ThreadShare {
  // Units that are not there read as zeros.
  template <typename Unit>
  __device__ __forceinline__ void Load(Unit (&units)[kUnitsPerThread]) const {
#pragma unroll
    for (int i = 0; i < kUnitsPerThread; ++i) {
      units[i] = {};
      if (i < count) units[i] = *At<Unit>(i);
    }
  }

  template <typename Unit>
  __device__ __forceinline__ Unit* At(int i) const {
    std::byte* address = data + offsets[i];
    __builtin_assume(__isGlobal(address));
    return reinterpret_cast<Unit*>(address);
  }

  // Calls visit(T{}, Pack<T, N>{}), for the type T of an element and that of a unit.
  template <typename Visit>
  __device__ __forceinline__ void VisitUnit(Visit visit) const {
    VisitFloating(dtype, [&](auto element) {
      using T = decltype(element);
      if (packed) {
        visit(element, Pack<T, 16 / sizeof(T)>{});
      } else {
        visit(element, Pack<T, 1>{});
      }
    });
  }

  std::byte* data;
  DType dtype;
  bool packed;
  int count;
  std::uint64_t offsets[kUnitsPerThread];
};

// Calls visit(share) for this thread's share of each chunk of its warp. A block's chunks are
// consecutive, so it searches the table once and then steps through it. `table` must be a
// __grid_constant__ parameter, or taking its address would copy it to local memory.
template <typename Visit>
__device__ __forceinline__ void ForEachShare(const SegmentTable& table, Visit visit) {
  const auto* segments =
      reinterpret_cast<const Segment*>(table.uploaded != nullptr ? table.uploaded : table.held);
  const auto* axes = reinterpret_cast<const SegmentAxis*>(segments + table.segments);
  const std::uint64_t begin = blockIdx.x * table.chunks_per_block;
  const std::uint64_t end = min(begin + table.chunks_per_block, table.chunks);

  const Segment* segment = segments;
  for (std::uint32_t left = table.segments; left > 1;) {
    const std::uint32_t half = left / 2;
    if (segment[half - 1].end_chunk <= begin) segment += half;
    left -= half;
  }

  for (std::uint64_t chunk = begin + threadIdx.x / kWarpSize; chunk < end; chunk += kWarps) {
    while (segment->end_chunk <= chunk) ++segment;
    const std::uint64_t first_chunk = segment == segments ? 0 : segment[-1].end_chunk;
    const std::uint64_t first = (chunk - first_chunk) * kUnitsPerChunk + threadIdx.x % kWarpSize;
    ThreadShare share = {segment->data, segment->dtype, segment->packed, 0, {}};
    std::uint64_t rest[kUnitsPerThread];
#pragma unroll
    for (int i = 0; i < kUnitsPerThread; ++i) {
      rest[i] = first + i * kWarpSize;
      share.count += rest[i] < segment->units;
    }
#pragma unroll 1
    for (int d = 0; d < segment->inner_axes; ++d) {
      const SegmentAxis axis = axes[segment->first_axis + d];
#pragma unroll
      for (int i = 0; i < kUnitsPerThread; ++i) {
        share.offsets[i] += Divide(rest[i], axis.size) * axis.step;
      }
    }
#pragma unroll
    for (int i = 0; i < kUnitsPerThread; ++i) share.offsets[i] += rest[i] * segment->outer_step;
    visit(share);
  }
}

}  // namespace paddle_lite::kernels::gpu
