// Moving bytes from files to a place. It knows no format.
#pragma once

#include <cstddef>
#include <vector>

#include "framework/io/checkpoint/checkpoint.h"
#include "framework/io/read/file_range.h"
#include "platform/internal.h"
#include "platform/stream.h"

namespace paddle_lite::io {

// Fills the destinations, which are at the stream's place and ready in its order, and do not
// overlap. `progress` gets the bytes done so far, on the calling thread. The caller waits for the
// stream; if it throws, no copy is left in flight.
void ReadRanges(const Checkpoint& checkpoint, std::vector<FileRange> ranges, const Stream& stream,
                FunctionRef<void(std::size_t)> progress);

}  // namespace paddle_lite::io
