#include "framework/io/file/folder_listing.h"

namespace paddle_lite::io {

FolderListing ListFolder(const std::filesystem::path& folder) {
  FolderListing listing;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    listing.names.push_back(entry->path().filename());
  }
  listing.error = error.value();
  return listing;
}

}  // namespace paddle_lite::io
