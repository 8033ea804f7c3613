// Moving bytes from files to a place. It knows neither tensors nor formats.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "framework/io/file/input_file.h"
#include "framework/io/read/strided_read.h"
#include "platform/internal.h"
#include "platform/stream.h"

namespace paddle_lite::io {

struct FileRange {
  std::size_t file = 0;  // An index into the files.
  std::size_t offset = 0;
  std::size_t bytes = 0;  // At the destination.
  std::byte* destination = nullptr;
  std::optional<StridedRead> strided =
      std::nullopt;  // Without it, the bytes are copied as they are.
};

// Fills the destinations, which are at the stream's place and ready in its order. Ranges come
// sorted by file and offset, and neighbours share a system call. A range is cut only at addresses
// that are multiples of 256, and so never within an element. `progress` gets the bytes done so far,
// on the calling thread. The caller waits for the stream; if it throws, no copy is left in flight.
void ReadRanges(std::span<const FileVersion> files, std::span<const FileRange> ranges,
                const Stream& stream, FunctionRef<void(std::size_t)> progress);

}  // namespace paddle_lite::io
