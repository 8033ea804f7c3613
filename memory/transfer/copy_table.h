#pragma once

#include <cstddef>

#include "platform/place.h"
#include "platform/stream.h"

namespace paddle_lite::memory {

// A checked copy of at least one byte.
struct Transfer {
  Place dst_place;
  std::byte* dst;
  Place src_place;
  const std::byte* src;
  std::size_t bytes;
  bool blocking = false;  // The caller waits for the stream next.
};

// Runs `transfer` in the order of a CUDA stream, by the table's route for its two places.
void QueueTransfer(Transfer transfer, const Stream& stream);

}  // namespace paddle_lite::memory
