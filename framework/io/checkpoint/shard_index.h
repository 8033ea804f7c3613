#pragma once

#include <map>
#include <string>
#include <string_view>

namespace paddle_lite::io {

// Reads a shard index, such as model.safetensors.index.json: for each tensor, its file's path
// within the index's folder. Throws a clause for a path that leaves the folder. `extension`, that
// of the shards, is for messages.
std::map<std::string, std::string> ParseShardIndex(std::string_view json,
                                                   std::string_view extension);

}  // namespace paddle_lite::io
