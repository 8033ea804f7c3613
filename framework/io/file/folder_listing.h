#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace paddle_lite::io {

struct FolderListing {
  std::vector<std::string> names = {};  // In no order, and with the hidden ones.
  int error = 0;                        // The errno that cut the list short.
};

FolderListing ListFolder(const std::filesystem::path& folder);

}  // namespace paddle_lite::io
