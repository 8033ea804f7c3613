#include "framework/io/read/box.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>

#include "framework/kernels/internal.h"
#include "framework/ops/internal.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

// It stays in the core's cache between the read and the cast.
constexpr std::size_t kWindow = 256 * kKiB;
// A shorter gap saves the disk no page.
constexpr std::size_t kLeastSkipped = 4 * kKiB;
// A transposed tile has this many stored rows if it can, so that it fills whole cache lines.
constexpr std::int64_t kTransposedRows = 32;

std::int64_t Width(DType dtype) { return static_cast<std::int64_t>(SizeOf(dtype)); }

void Fix(std::byte* elements, std::size_t count, DType dtype, ElementFix fix) {
  if (!fix.any()) return;
  kernels::VisitUnsigned(SizeOf(PartOf(dtype)), [&]<typename Bits>(Bits) {
    constexpr auto kSign = static_cast<Bits>(Bits{1} << (8 * sizeof(Bits) - 1));
    const Bits even_flip = fix.negate ? kSign : 0;
    const Bits odd_flip = fix.negate != fix.conjugate ? kSign : 0;
    for (std::size_t i = 0; i < count * PartsIn(dtype); ++i) {
      std::byte* const part = elements + i * sizeof(Bits);
      Bits bits = 0;
      std::memcpy(&bits, part, sizeof(bits));
      if (fix.swap_bytes)
        bits = static_cast<Bits>(__builtin_bswap64(bits) >> (64 - 8 * sizeof(Bits)));
      bits ^= i % 2 == 0 ? even_flip : odd_flip;
      std::memcpy(part, &bits, sizeof(bits));
    }
  });
}

// Reads the spans of the tile's dimensions from `dim` on.
void ReadSpans(ByteSource& source, const Tiling& tiling, const Box& tile, int dim,
               std::size_t offset, std::byte* window) {
  const std::int64_t width = Width(tile.from);
  if (dim < tiling.first_spanned_dim()) {
    for (std::int64_t i = 0; i < tile.dims[dim]; ++i) {
      ReadSpans(source, tiling, tile, dim + 1, offset + i * tile.stored_strides[dim] * width,
                window + i * tiling.packed_strides()[dim] * width);
    }
    return;
  }
  std::int64_t count = 1;
  for (; dim < tile.dims.size(); ++dim) count += (tile.dims[dim] - 1) * tile.stored_strides[dim];
  source.Read(offset, window, count * width);
  Fix(window, count, tile.from, tile.fix);
}

}  // namespace

std::int64_t Box::numel() const {
  return std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies<>());
}

std::size_t Box::spanned_bytes() const { return ExtentOf(dims, stored_strides).end * SizeOf(from); }

bool Box::transposes() const {
  const auto is_closer = [&](std::int64_t stride) {
    return std::abs(stride) < std::abs(strides[-1]);
  };
  return std::any_of(strides.begin(), strides.end(), is_closer);
}

Box Simplify(const Box& box) {
  // A plan follows the strides of its destination, so the stored side stands as that.
  const kernels::CopyPlan plan =
      kernels::PlanCopy(AsSpan(box.dims), {nullptr, box.from, AsSpan(box.stored_strides)},
                        {nullptr, box.to, AsSpan(box.strides)});
  Box simple = box;
  simple.dims = Shape(std::span(plan.dims).first(plan.rank));
  simple.stored_strides = Shape(std::span(plan.dst_strides).first(plan.rank));
  simple.strides = Shape(std::span(plan.src_strides).first(plan.rank));
  return simple;
}

// The tile grows from the innermost dimension outwards, until it is full.
Tiling::Tiling(const Box& box, std::int64_t capacity)
    : box_(box), tile_(box.dims), packed_strides_(box.dims), first_spanned_dim_(box.dims.size()) {
  const int last = box.dims.size() - 1;
  const std::int64_t least_skipped = static_cast<std::int64_t>(kLeastSkipped) / Width(box.from);
  std::int64_t elements = 1;
  bool is_full = false;
  for (int dim = last; dim >= 0; --dim) {
    std::int64_t wanted = is_full ? 1 : box.dims[dim];
    if (dim == last && !box.sequential && box.transposes()) {
      wanted = std::clamp<std::int64_t>(capacity / kTransposedRows, 1, wanted);
    }
    const std::int64_t gap = box.stored_strides[dim] - packed_size_;
    if (first_spanned_dim_ == dim + 1 && (gap < least_skipped || wanted == 1)) {
      first_spanned_dim_ = dim;
    }
    const std::int64_t step = first_spanned_dim_ == dim ? box.stored_strides[dim] : packed_size_;
    const std::int64_t fitting = step == 0 ? wanted : (capacity - packed_size_) / step + 1;
    tile_[dim] = std::min({wanted, fitting, capacity / elements});
    is_full = is_full || tile_[dim] < wanted;
    packed_strides_[dim] = step;
    packed_size_ += (tile_[dim] - 1) * step;
    elements *= tile_[dim];
    size_ *= DivideUp(box.dims[dim], tile_[dim]);
  }
}

Box Tiling::operator[](std::int64_t index) const {
  Box tile = box_;
  for (int dim = box_.dims.size() - 1; dim >= 0; --dim) {
    const std::int64_t count = DivideUp(box_.dims[dim], tile_[dim]);
    const std::int64_t first = index % count * tile_[dim];
    index /= count;
    tile.dims[dim] = std::min(tile_[dim], box_.dims[dim] - first);
    tile.offset += first * box_.stored_strides[dim] * Width(box_.from);
    tile.destination += first * box_.strides[dim] * Width(box_.to);
  }
  return tile;
}

void ReadBox(ByteSource& source, const Box& box) {
  if (box.dense() && box.from == box.to) {
    source.Read(box.offset, box.destination, box.spanned_bytes());
    return Fix(box.destination, box.numel(), box.from, box.fix);
  }
  const Tiling tiling(box, static_cast<std::int64_t>(kWindow) / Width(box.from));
  const auto window =
      std::make_unique_for_overwrite<std::byte[]>(tiling.packed_size() * Width(box.from));
  // The offset and size of what the window holds. The tiles of a broadcast all have the same.
  std::pair<std::size_t, std::size_t> held;
  for (std::int64_t i = 0; i < tiling.size(); ++i) {
    const Box tile = tiling[i];
    const std::pair span(tile.offset, tile.spanned_bytes());
    if (span != held) ReadSpans(source, tiling, tile, 0, tile.offset, window.get());
    if (tiling.first_spanned_dim() == 0) held = span;
    kernels::cpu::Copy(
        kernels::PlanCopy(AsSpan(tile.dims), {tile.destination, tile.to, AsSpan(tile.strides)},
                          {window.get(), tile.from, AsSpan(tiling.packed_strides())}));
  }
}

}  // namespace paddle_lite::io
