// Recognising what we do not read, so that an error can name it.
#pragma once

#include <cstddef>
#include <string_view>

namespace paddle_lite::io {

// Whether a name in lower case ends as the files of some framework's models do.
bool HasModelExtension(std::string_view name);

// As much of a file's start as RefuseOtherFormats looks at.
inline constexpr std::size_t kSniffBytes = 512;

// Throws a clause that names the format, if `start` begins something that is often mistaken for a
// safetensors file. A header's length can look like any of them, so rule a real header out first.
// The file's `path` tells the formats that have no magic number.
void RefuseOtherFormats(std::string_view start, std::string_view path = {});

}  // namespace paddle_lite::io
