#pragma once

#include <map>
#include <string>
#include <string_view>

namespace paddle_lite::io {

// Reads a *.safetensors.index.json: for each tensor, its file's path within the index's folder.
// Throws for a path that leaves the folder.
std::map<std::string, std::string> ParseShardIndex(std::string_view json);

}  // namespace paddle_lite::io
