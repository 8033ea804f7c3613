// A model's folder in huggingface_hub's cache, such as models--distilbert--distilgpt2. It has a
// folder for each revision under snapshots/, and refs/main names one of them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace paddle_lite::io {

bool IsHubCache(const std::filesystem::path& folder);

// The snapshot that refs/main names or, without that file, the only one.
std::filesystem::path FindSnapshot(const std::filesystem::path& folder);

// PathHint, which also knows a model's name on the hub. `extension` is that of a checkpoint's
// files.
std::string ModelPathHint(const std::string& path, std::string_view extension);

}  // namespace paddle_lite::io
