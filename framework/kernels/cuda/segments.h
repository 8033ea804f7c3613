// Many tensors as the work of one launch. Each is cut into segments of like units, either elements
// or aligned 16-byte packs, and a warp takes one chunk of a segment at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "framework/kernels/cuda/divider.h"
#include "framework/kernels/cuda/launch.h"
#include "framework/kernels/strided.h"
#include "memory/allocation.h"

namespace paddle_lite::kernels::gpu {

inline constexpr int kUnitsPerThread = 4;
inline constexpr int kUnitsPerChunk = kUnitsPerThread * kWarpSize;

struct Segment {
  std::uint64_t end_chunk;  // Chunks are numbered through all the segments.
  std::byte* data;
  std::uint64_t units;
  std::uint64_t outer_step;  // In bytes, along the outermost axis.
  std::uint32_t first_axis;  // The other axes, innermost first.
  std::uint8_t inner_axes;
  DType dtype;
  bool packed;
};

struct SegmentAxis {
  Divider<std::uint64_t> size;
  std::uint64_t step;
};

// A kernel's parameter. The table is the segments, followed by their axes.
struct SegmentTable {
  std::uint64_t chunks = 0;
  std::uint64_t chunks_per_block = 0;
  std::uint32_t segments = 0;
  const std::byte* uploaded = nullptr;  // Null if the table fits below, which saves a copy.
  alignas(Segment) std::byte held[3840] = {};
};

// Keeps an uploaded table for as long as it takes to launch a kernel on `stream`.
struct SegmentWork {
  SegmentTable table;
  unsigned blocks = 0;
  std::optional<memory::Allocation> upload;
};

// With packs, a complex tensor becomes its real and imaginary parts.
enum class Units { kElements, kPacksWherePossible };

// There is at least one tensor.
SegmentWork PlanSegments(std::span<const Elements> tensors, Units units, const Stream& stream);

}  // namespace paddle_lite::kernels::gpu
