#include "framework/io/file/checksum.h"

// Programs then need no xxHash library of their own.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace paddle_lite::io {

std::uint64_t Checksum(const void* data, std::size_t bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(data, bytes, seed);
}

}  // namespace paddle_lite::io
