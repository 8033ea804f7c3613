#pragma once

#include <cstdint>
#include <span>

#include "framework/io/checkpoint/checkpoint.h"

namespace paddle_lite::io {

// A checked request. With no offsets, the box starts at the first element.
struct Destination {
  const StoredTensor* stored;
  Tensor into;
  std::span<const std::int64_t> offsets = {};
};

// Fills tensors of any places that do not overlap, and waits until that is done.
void ReadToDestinations(const Checkpoint& checkpoint, std::span<const Destination> destinations,
                        const LoadOptions& options);

}  // namespace paddle_lite::io
