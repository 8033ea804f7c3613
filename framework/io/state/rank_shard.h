// Writing one rank's file of a state: ordinary safetensors, with boxes under their tensors' names.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "framework/io/state/manifest.h"
#include "framework/tensor/tensor.h"

namespace paddle_lite::io {

struct ShardBox {
  Tensor tensor = {};
  Shape offsets = {};
};
using ShardBoxes = std::map<std::string, ShardBox>;

// Makes the file `name` in `staging`, and syncs it. It gets the access of the files in `replaced`,
// the folder whose place that will take. `progress` is as SaveOptions has it.
ManifestFile WriteRankShard(const std::filesystem::path& staging, const std::string& name,
                            const std::filesystem::path& replaced, const ShardBoxes& boxes,
                            const std::function<void(std::size_t, std::size_t)>& progress);

}  // namespace paddle_lite::io
