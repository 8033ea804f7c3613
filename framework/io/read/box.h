// Reading part of a stored tensor into memory of any strides and dtype.
#pragma once

#include <cstddef>
#include <cstdint>

#include "framework/io/formats/format.h"
#include "framework/io/read/byte_source.h"

namespace paddle_lite::io {

// Stored elements, at least one, and where each goes. Strides are in elements.
struct Box {
  Shape dims = {};

  std::size_t offset = 0;  // Of the first, in its source.
  DType from = DType::kUInt8;
  Shape stored_strides = {};
  ElementFix fix = {};
  bool sequential = false;  // Whether the source is costly to read out of order.

  std::byte* destination = nullptr;
  DType to = DType::kUInt8;
  Shape strides = {};

  std::int64_t numel() const;
  // From the first stored element to the end of the last.
  std::size_t spanned_bytes() const;
  // Whether both sides are one run, in the same order. The box is simplified.
  bool dense() const { return dims.size() == 1 && stored_strides[0] == 1 && strides[0] == 1; }
  // Whether the destination runs along another dimension than the source does. Likewise.
  bool transposes() const;
};

// The same in the fewest dimensions, at least one, with falling stored strides. What follows takes
// such boxes.
Box Simplify(const Box& box);

// A box as smaller ones, in the order of its source. Each has at most `capacity` elements, and so
// has what is read of the source for it.
class Tiling {
 public:
  Tiling(const Box& box, std::int64_t capacity);

  std::int64_t size() const { return size_; }
  Box operator[](std::int64_t index) const;

  // A tile's source is read in spans, each of which covers the dimensions from this one on, with
  // any short gaps between their elements. With 0, it is one span.
  int first_spanned_dim() const { return first_spanned_dim_; }
  // Of a tile's elements, where its spans are laid end to end, and the most that those take.
  const Shape& packed_strides() const { return packed_strides_; }
  std::int64_t packed_size() const { return packed_size_; }

 private:
  Box box_;
  Shape tile_;
  Shape packed_strides_;
  std::int64_t packed_size_ = 1;
  int first_spanned_dim_;
  std::int64_t size_ = 1;
};

// Its destination is on the host. It takes a window of a fixed size, however large the box is.
void ReadBox(ByteSource& source, const Box& box);

}  // namespace paddle_lite::io
