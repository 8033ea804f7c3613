#include "framework/io/read/file_range.h"

#include <algorithm>
#include <optional>

#include "framework/tensor/internal.h"

namespace paddle_lite::io {
namespace {

FileRange RangeOf(std::size_t file, const Box& given, const EncodedBytes* encoded) {
  const Box box = Simplify(given);
  FileRange range = {file, box.offset, box.numel() * SizeOf(box.to), box.destination};
  if (encoded != nullptr) {
    range.encoded = encoded;
    range.offset = encoded->runs.front().offset;
  }
  if (encoded != nullptr || !box.dense() || box.from != box.to || box.fix.any()) {
    range.box = std::make_unique<Box>(box);
  }
  return range;
}

// The part of `box`, which starts at `offsets` in its tensor, that the piece has.
std::optional<Box> PartIn(const StoredPiece& piece, Box box,
                          std::span<const std::int64_t> offsets) {
  box.offset = piece.offset;
  box.stored_strides = ContiguousStrides(piece.dims);
  box.sequential = true;  // Each read may take in a whole block, for its checksum.
  for (int dim = 0; dim < box.dims.size(); ++dim) {
    const std::int64_t first = offsets.empty() ? 0 : offsets[dim];
    const std::int64_t begin = std::max(first, piece.offsets[dim]);
    const std::int64_t end = std::min(first + box.dims[dim], piece.offsets[dim] + piece.dims[dim]);
    if (begin >= end) return std::nullopt;
    box.dims[dim] = end - begin;
    box.offset += (begin - piece.offsets[dim]) * box.stored_strides[dim] * SizeOf(box.from);
    box.destination +=
        (begin - first) * box.strides[dim] * static_cast<std::int64_t>(SizeOf(box.to));
  }
  return box;
}

}  // namespace

void AppendRanges(const StoredTensor& stored, std::span<const std::int64_t> offsets,
                  const Tensor& into, std::byte* data, std::vector<FileRange>& ranges) {
  Box box = {.dims = into.dims(),
             .offset = stored.offset,
             .from = stored.dtype,
             .stored_strides = StridesOf(stored),
             .fix = stored.fix,
             .sequential = stored.encoded != nullptr,
             .destination = data,
             .to = into.dtype(),
             .strides = into.strides()};
  for (const StoredPiece& piece : stored.pieces) {
    if (const std::optional<Box> part = PartIn(piece, box, offsets)) {
      ranges.push_back(RangeOf(piece.file, *part, nullptr));
    }
  }
  if (!stored.pieces.empty()) return;
  for (int dim = 0; dim < std::ssize(offsets); ++dim) {
    box.offset += offsets[dim] * box.stored_strides[dim] * SizeOf(stored.dtype);
  }
  ranges.push_back(RangeOf(stored.file, box, stored.encoded.get()));
}

}  // namespace paddle_lite::io
