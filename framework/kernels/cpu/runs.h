// Walking strided memory one run of its last dimension at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "framework/kernels/convert.h"
#include "framework/kernels/strided.h"

namespace paddle_lite::kernels::cpu {

// Calls visit(offsets, count) for the runs that make up elements `begin` to `end`, in row-major
// order. `offsets` has the run's start under each set of strides, in elements.
template <std::size_t kSets, typename Visit>
void ForEachRun(int rank, const std::int64_t* dims,
                const std::array<const std::int64_t*, kSets>& strides, std::int64_t begin,
                std::int64_t end, const Visit& visit) {
  std::array<std::int64_t, kMaxDims> index = {};
  std::array<std::int64_t, kSets> offsets = {};
  const auto move = [&](int dim, std::int64_t steps) {
    index[dim] += steps;
    for (std::size_t set = 0; set < kSets; ++set) offsets[set] += steps * strides[set][dim];
  };
  const int last = rank - 1;
  std::int64_t rest = begin;
  for (int dim = last; rest > 0; rest /= dims[dim--]) move(dim, rest % dims[dim]);
  for (;;) {
    const std::int64_t count = std::min(dims[last] - index[last], end - begin);
    visit(offsets, count);
    if ((begin += count) == end) return;
    int dim = last;
    do {
      move(dim, -index[dim]);
      --dim;
    } while (index[dim] + 1 == dims[dim]);
    move(dim, 1);
  }
}

// Moves `count` elements of `width` bytes, as they are.
inline void MoveElements(std::size_t width, void* dst, std::int64_t dst_stride, const void* src,
                         std::int64_t src_stride, std::int64_t count) {
  VisitWidth(width, [&]<typename T>(T) {
    auto* to = static_cast<T*>(dst);
    const auto* from = static_cast<const T*>(src);
    if (dst_stride == 1 && src_stride == 0) {
      std::fill_n(to, count, T{*from});
    } else {
      for (std::int64_t i = 0; i < count; ++i) to[i * dst_stride] = from[i * src_stride];
    }
  });
}

inline std::byte* Advance(void* data, std::int64_t elements, std::size_t width) {
  return static_cast<std::byte*>(data) + elements * static_cast<std::int64_t>(width);
}
inline const std::byte* Advance(const void* data, std::int64_t elements, std::size_t width) {
  return Advance(const_cast<void*>(data), elements, width);
}

// Only such elements may be moved as whole words, and none of them straddles a cache line. For a
// complex dtype, that asks more than a pointer of its type does.
inline bool IsAligned(const void* data, DType dtype) {
  return (reinterpret_cast<std::uintptr_t>(data) & (SizeOf(dtype) - 1)) == 0;
}

// MoveElements, for any addresses.
inline void MoveUnaligned(std::size_t width, void* dst, std::int64_t dst_stride, const void* src,
                          std::int64_t src_stride, std::int64_t count) {
  if (dst_stride == 1 && src_stride == 1) {
    std::memcpy(dst, src, count * width);
    return;
  }
  VisitWidth(width, [&]<typename T>(T) {
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(Advance(dst, i * dst_stride, sizeof(T)), Advance(src, i * src_stride, sizeof(T)),
                  sizeof(T));
    }
  });
}

}  // namespace paddle_lite::kernels::cpu
