// A model's folder in huggingface_hub's cache, such as models--distilbert--distilgpt2. It has a
// folder for each revision under snapshots/, and refs/main names one of them.
#pragma once

#include <filesystem>
#include <string>

namespace paddle_lite::io {

bool IsHubCache(const std::filesystem::path& folder);

// The snapshot that refs/main names or, without that file, the only one.
std::filesystem::path FindSnapshot(const std::filesystem::path& folder);

// PathHint, which also knows a model's name on the hub.
std::string ModelPathHint(const std::string& path);

}  // namespace paddle_lite::io
