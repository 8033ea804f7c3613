// The header of a safetensors file. The file is the header's length as a little-endian 64-bit
// number, the header in JSON, and the tensors' bytes with nothing between or after them.
//
// Errors here, in json.h and in shard_index.h are clauses, to follow "Cannot load FILE: ".
#pragma once

#include <bit>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "framework/tensor/shape.h"
#include "platform/dtype.h"

namespace paddle_lite::io {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

inline constexpr std::size_t kLengthBytes = 8;
// The format's own limit. It bounds a shard index too.
inline constexpr std::size_t kMaxHeaderBytes = 100'000'000;
// Of all the shards of one index together.
inline constexpr std::size_t kMaxShardedHeaderBytes = 200'000'000;
// Also of metadata entries.
inline constexpr std::size_t kMaxTensors = 1'000'000;

using Metadata = std::map<std::string, std::string>;

struct Entry {
  std::string name = {};
  DType dtype = DType::kFloat32;
  Shape dims = {};
  std::size_t offset = 0;  // From the end of the header.
  std::size_t bytes = 0;
};

struct Header {
  std::vector<Entry> entries = {};
  Metadata metadata = {};
};

// Throws unless `json` describes exactly `data_bytes` of data. The entries come sorted by name.
Header ParseHeader(std::string_view json, std::size_t data_bytes);

// All of a file that comes before the data, padded to a multiple of 8 bytes. Throws for names and
// sizes that ParseHeader would refuse.
std::string RenderHeader(const Header& header);

}  // namespace paddle_lite::io
