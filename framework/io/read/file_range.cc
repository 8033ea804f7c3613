#include "framework/io/read/file_range.h"

namespace paddle_lite::io {

FileRange RangeOf(const StoredTensor& stored, std::span<const std::int64_t> offsets,
                  const Tensor& into, std::byte* data) {
  Box box = {.dims = into.dims(),
             .offset = stored.offset,
             .from = stored.dtype,
             .stored_strides = StridesOf(stored),
             .fix = stored.fix,
             .sequential = stored.encoded != nullptr,
             .destination = data,
             .to = into.dtype(),
             .strides = into.strides()};
  for (int dim = 0; dim < std::ssize(offsets); ++dim) {
    box.offset += offsets[dim] * box.stored_strides[dim] * SizeOf(stored.dtype);
  }
  box = Simplify(box);
  FileRange range = {stored.file, box.offset, into.nbytes(), data};
  if (stored.encoded) {
    range.encoded = stored.encoded.get();
    range.offset = stored.encoded->runs.front().offset;
  }
  if (stored.encoded || !box.dense() || box.from != box.to || box.fix.any()) {
    range.box = std::make_unique<Box>(box);
  }
  return range;
}

}  // namespace paddle_lite::io
