// XXH3's 64-bit hash. It catches damage, and is no defence against a forger.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace paddle_lite::io {

std::uint64_t Checksum(const void* data, std::size_t bytes, std::uint64_t seed = 0);

// Of a whole file, cut into blocks of which only the last may be shorter.
struct BlockChecksums {
  std::size_t block_bytes = 0;  // A power of two.
  std::vector<std::uint64_t> values = {};
};

}  // namespace paddle_lite::io
