#include "framework/kernels/cpu/transpose.h"

#include <algorithm>

#include "framework/kernels/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "framework/kernels/cpu/transpose.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_lite::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Index = std::int64_t;

// The part of a tile that the vector code has done, from its first row and column.
struct VectorisedPart {
  Index rows = 0;
  Index columns = 0;
};

#if HWY_TARGET == HWY_SCALAR || HWY_HAVE_SCALABLE || HWY_TARGET == HWY_SVE_256 || \
    HWY_TARGET == HWY_SVE2_128

// These targets have no arrays of 16-byte vectors.
template <typename T>
VectorisedPart TransposeVectors(const Tile&) {
  return {};
}

#else

// A vector whose 16-byte blocks lie `step` elements apart.
template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const T* from, Index step) {
  constexpr Index kBlocks = hn::MaxLanes(D()) * sizeof(T) / 16;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, from + kBlocks / 2 * step, step),
                       LoadBlocks(half, from, step));
  }
}

// Each 16-byte block of the vectors holds a square of its own, which interleaving the two halves of
// the rows, log2(kSide) times over, transposes.
template <typename D>
HWY_INLINE void TransposeSquare(D d, const Tile& tile, Index row, Index column) {
  using T = hn::TFromD<D>;
  constexpr Index kSide = 16 / sizeof(T);
  const T* src = static_cast<const T*>(tile.src) + row * tile.src_stride + column;
  T* dst = static_cast<T*>(tile.dst) + column * tile.dst_stride + row;
  hn::Vec<D> square[kSide];
#pragma GCC unroll 16
  for (Index i = 0; i < kSide; ++i) {
    square[i] = LoadBlocks(d, src + i * tile.src_stride, kSide * tile.src_stride);
  }
#pragma GCC unroll 4
  for (Index round = 1; round < kSide; round *= 2) {
    hn::Vec<D> next[kSide];
#pragma GCC unroll 8
    for (Index i = 0; i < kSide / 2; ++i) {
      next[2 * i] = hn::InterleaveLower(d, square[i], square[i + kSide / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(d, square[i], square[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (Index i = 0; i < kSide; ++i) square[i] = next[i];
  }
#pragma GCC unroll 16
  for (Index i = 0; i < kSide; ++i) hn::StoreU(square[i], d, dst + i * tile.dst_stride);
}

// Starts at row `first`, and returns where it stopped.
template <typename D>
Index TransposeSquares(D d, const Tile tile, Index first) {
  using T = hn::TFromD<D>;
  constexpr Index kSide = 16 / sizeof(T);
  constexpr Index kLanes = hn::MaxLanes(D());
  constexpr Index kLine = 64 / sizeof(T);
  const Index end = first + (tile.rows - first) / kLanes * kLanes;
  constexpr Index kAhead = 16;  // Rows.
  const Index band = tile.in_bands ? kLanes : end - first;
  for (Index top = first; top < end; top += band) {
    for (Index row = top + kAhead; tile.in_bands && row < std::min(top + kAhead + band, end);
         ++row) {
      const T* next = static_cast<const T*>(tile.src) + row * tile.src_stride;
      for (Index at = 0; at < tile.columns; at += kLine) __builtin_prefetch(next + at, 0, 2);
    }
    for (Index column = 0; column + kSide <= tile.columns; column += kSide) {
      for (Index row = top; row < top + band; row += kLanes) TransposeSquare(d, tile, row, column);
    }
  }
  return end;
}

// A few planes, such as an image's channels, become one row of interleaved elements.
template <typename T>
VectorisedPart Interleave(T* dst, const T* src, Index stride, Index rows, Index columns) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  Index i = 0;
  for (; i + lanes <= columns; i += lanes) {
    const auto a = hn::LoadU(d, src + i);
    const auto b = hn::LoadU(d, src + stride + i);
    if (rows == 2) {
      hn::StoreInterleaved2(a, b, d, dst + 2 * i);
      continue;
    }
    const auto c = hn::LoadU(d, src + 2 * stride + i);
    if (rows == 3) {
      hn::StoreInterleaved3(a, b, c, d, dst + 3 * i);
    } else {
      hn::StoreInterleaved4(a, b, c, hn::LoadU(d, src + 3 * stride + i), d, dst + 4 * i);
    }
  }
  return {rows, i};
}

// The other way round.
template <typename T>
VectorisedPart Deinterleave(T* dst, const T* src, Index stride, Index rows, Index columns) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  Index i = 0;
  for (; i + lanes <= rows; i += lanes) {
    hn::Vec<decltype(d)> planes[4];
    if (columns == 2) {
      hn::LoadInterleaved2(d, src + 2 * i, planes[0], planes[1]);
    } else if (columns == 3) {
      hn::LoadInterleaved3(d, src + 3 * i, planes[0], planes[1], planes[2]);
      hn::StoreU(planes[2], d, dst + 2 * stride + i);
    } else {
      hn::LoadInterleaved4(d, src + 4 * i, planes[0], planes[1], planes[2], planes[3]);
      hn::StoreU(planes[2], d, dst + 2 * stride + i);
      hn::StoreU(planes[3], d, dst + 3 * stride + i);
    }
    hn::StoreU(planes[0], d, dst + i);
    hn::StoreU(planes[1], d, dst + stride + i);
  }
  return {i, columns};
}

template <typename T>
VectorisedPart TransposeVectors(const Tile& tile) {
  auto* dst = static_cast<T*>(tile.dst);
  const auto* src = static_cast<const T*>(tile.src);
  const auto thin = [&](Index side, Index stride) {
    return side >= 2 && side <= 4 && stride == side;
  };
  if (thin(tile.rows, tile.dst_stride))
    return Interleave(dst, src, tile.src_stride, tile.rows, tile.columns);
  if (thin(tile.columns, tile.src_stride))
    return Deinterleave(dst, src, tile.dst_stride, tile.rows, tile.columns);
  constexpr Index kSide = 16 / sizeof(T);
  const Index wide = TransposeSquares(hn::ScalableTag<T>(), tile, 0);
  return {wide == tile.rows ? wide : TransposeSquares(hn::FixedTag<T, kSide>(), tile, wide),
          tile.columns / kSide * kSide};
}

#endif

template <typename T>
void Transpose(const Tile& tile) {
  VectorisedPart done;
  if constexpr (std::is_integral_v<T>) done = TransposeVectors<T>(tile);  // Bits128 is no lane.
  const auto [dst, src, dst_stride, src_stride, rows, columns, in_bands] = tile;
  for (Index row = done.columns == columns ? done.rows : 0; row < rows; ++row) {
    for (Index column = row < done.rows ? done.columns : 0; column < columns; ++column) {
      static_cast<T*>(dst)[column * dst_stride + row] =
          static_cast<const T*>(src)[row * src_stride + column];
    }
  }
}

TransposeFunction FindForWidth(std::size_t width) {
  return VisitWidth(width, []<typename T>(T) -> TransposeFunction { return Transpose<T>; });
}

}  // namespace paddle_lite::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle_lite::kernels::cpu {

HWY_EXPORT(FindForWidth);

TransposeFunction FindTranspose(std::size_t width) {
  return HWY_DYNAMIC_DISPATCH(FindForWidth)(width);
}

}  // namespace paddle_lite::kernels::cpu
#endif
