// Reading and checking one file of a checkpoint. Errors name the file.
#pragma once

#include <map>
#include <string>

#include "framework/io/formats/format.h"

namespace paddle_lite::io {

// Its tensors are sorted by name, and lie within the file.
FileListing ListFile(const InputFile& file, const Format& format);

// The file of each tensor.
using ShardIndex = std::map<std::string, std::string>;

ShardIndex ReadIndex(const std::string& path, const Format& format);

}  // namespace paddle_lite::io
