// Folders of ranks' shards, as checkpoints of whole tensors.
#pragma once

#include <filesystem>
#include <optional>

#include "framework/io/checkpoint/checkpoint.h"
#include "framework/io/checkpoint/folder.h"

namespace paddle_lite::io {

// Nothing unless `path`, which is absolute, is a saved state's folder or its manifest.
std::optional<Checkpoint> OpenState(const std::filesystem::path& path, const OpenOptions& options);

// Those that PyTorch wrote, with no manifest. A tensor ends where its furthest piece does.
Checkpoint OpenRankShards(const std::filesystem::path& folder, const FileNames& files,
                          const OpenOptions& options);

}  // namespace paddle_lite::io
