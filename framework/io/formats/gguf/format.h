// GGUF, the format of llama.cpp: typed metadata, a table of tensors, and then their aligned bytes.
#pragma once

#include <string_view>

#include "framework/io/formats/format.h"

namespace paddle_lite::io {

inline constexpr std::string_view kGgufMagic = "GGUF";

FileListing ListGguf(const InputFile& file);

}  // namespace paddle_lite::io
