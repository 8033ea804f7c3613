#include "framework/io/state/leftovers.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>

#include "framework/io/file/folder_listing.h"
#include "framework/io/file/input_file.h"

namespace paddle_lite::io {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostKeptOpen = 16;
// No save rests for this long, and no two machines' clocks differ by it.
constexpr std::chrono::hours kAbandonedAfter(24);

bool IsOld(const fs::path& path) {
  std::error_code error;
  const fs::file_time_type modified = fs::last_write_time(path, error);
  return !error && fs::file_time_type::clock::now() - modified > kAbandonedAfter;
}

bool IsAbandoned(const fs::path& staging) {
  const Descriptor folder(open(staging.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // A save takes its lock before it makes a file, so this comes first.
  const FolderListing listing = ListFolder(staging);
  if (!folder.is_open() || listing.error != 0) return false;
  // Elsewhere, another machine's lock may not show.
  if (!listing.names.empty() && IsOnLocalFileSystem(folder)) {
    return flock(folder.get(), LOCK_EX | LOCK_NB) == 0;
  }
  const auto is_old = [&](const std::string& name) { return IsOld(staging / name); };
  return IsOld(staging) && std::ranges::all_of(listing.names, is_old);
}

std::vector<Descriptor> RenameAndRemove(const StatePath& state, const fs::path& folder) {
  const fs::path doomed = state.Staging(NewStagingToken());
  if (renameat(AT_FDCWD, folder.c_str(), AT_FDCWD, doomed.c_str()) != 0) return {};
  const Descriptor opened(open(doomed.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!opened.is_open()) return {};
  // NFS and FUSE would only hide a file that is open.
  const std::size_t most_kept = IsOnLocalFileSystem(opened) ? kMostKeptOpen : 0;
  std::vector<Descriptor> kept;
  for (const std::string& name : ListFolder(doomed).names) {
    if (!IsStateFileName(name)) continue;
    if (kept.size() < most_kept) {
      kept.emplace_back(openat(opened.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    }
    unlinkat(opened.get(), name.c_str(), 0);
  }
  rmdir(doomed.c_str());
  return kept;
}

}  // namespace

bool IsStateFileName(std::string_view name) {
  return name == kManifestName || IsRankShardName(name);
}

std::vector<Descriptor> RemoveStateFolder(const StatePath& state, const fs::path& folder) noexcept {
  try {
    return RenameAndRemove(state, folder);
  } catch (const std::exception&) {
    return {};
  }
}

void RemoveStagingFolders(const StatePath& state) {
  const fs::path parent = state.folder().parent_path();
  for (const std::string& name : ListFolder(parent).names) {
    const std::string_view owner = StateOfStagingName(name);
    if (owner.empty()) continue;
    if (owner == state.folder().filename() || IsAbandoned(parent / name)) {
      RemoveStateFolder(state, parent / name);
    }
  }
}

void MarkAsInUse(const Descriptor& staging) { flock(staging.get(), LOCK_EX | LOCK_NB); }

}  // namespace paddle_lite::io
