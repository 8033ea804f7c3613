// The header of a safetensors file. The file is the header's length as a little-endian 64-bit
// number, the header in JSON, and the tensors' bytes with nothing between or after them.
//
// Errors here are clauses, to follow "Cannot load FILE: ".
#pragma once

#include <bit>
#include <cstddef>
#include <string>
#include <string_view>

#include "framework/io/formats/format.h"

namespace paddle_lite::io {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

inline constexpr std::size_t kLengthBytes = 8;
// The format's own limit.
inline constexpr std::size_t kMaxHeaderBytes = 100'000'000;

// Throws unless `json` describes exactly `data_bytes` of data. Offsets count from the data's start.
FileListing ParseHeader(std::string_view json, std::size_t data_bytes);

// All of a file that comes before the data, padded to a multiple of 8 bytes. Throws for names and
// sizes that ParseHeader would refuse.
std::string RenderHeader(const FileListing& header);
// These throw what it would for one entry, whatever the others are.
void CheckForHeader(const ListedTensor& entry);
void CheckForHeader(const Metadata& metadata);

}  // namespace paddle_lite::io
