#include "framework/io/state/staging_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <utility>

#include "framework/io/file/file_access.h"
#include "framework/io/file/folder_listing.h"
#include "framework/io/state/leftovers.h"

namespace paddle_lite::io {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLostToAnotherSave =
    " Another save to the same path may have removed it. Ranks that save together need a group.";

std::string CannotSave(const fs::path& path) {
  return StrCat("Cannot save ", Quote(path.native()));
}

[[noreturn]] void RefusePath(const fs::path& path, std::string_view why) {
  Fail(ErrorCode::kInvalidArgument, CannotSave(path), ": ", why);
}

std::optional<struct stat> StatusOf(const fs::path& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) == 0) return status;
  const int error = errno;
  if (error != ENOENT) FailWithErrno(error, CannotSave(path));
  return std::nullopt;
}

bool Rename(const fs::path& from, const fs::path& to) {
  return renameat(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str()) == 0;
}

Descriptor OpenFolder(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

// One that may be written but not read cannot be synced, and that is no reason to fail.
bool SyncFolder(const fs::path& path) {
  const Descriptor folder = OpenFolder(path);
  return folder.is_open() ? Sync(folder) : errno == EACCES;
}

void MakeFolders(const fs::path& path) {
  if (StatusOf(path)) return;
  MakeFolders(path.parent_path());
  if ((mkdir(path.c_str(), 0777) == 0 || errno == EEXIST) && SyncFolder(path.parent_path())) return;
  const int error = errno;
  FailWithErrno(error, StrCat("Cannot make the folder ", Quote(path.native())));
}

// Whether the path holds a saved state. Throws unless it is that, empty or absent.
bool HoldsState(const fs::path& path) {
  const std::optional<struct stat> status = StatusOf(path);
  if (!status) return false;
  if (!S_ISDIR(status->st_mode)) RefusePath(path, "it is a file, and a state is a folder.");
  const FolderListing listing = ListFolder(path);
  if (listing.error != 0) FailWithErrno(listing.error, CannotSave(path));
  const bool has_manifest = std::ranges::count(listing.names, kManifestName) > 0;
  for (const std::string& name : listing.names) {
    // NFS has those for removed files that are still open.
    if (has_manifest && (IsStateFileName(name) || name.starts_with(".nfs"))) continue;
    if (IsRankShardName(name)) {
      RefusePath(path, StrCat("the folder holds ", Quote(name), " but no ", Quote(kManifestName),
                              ", so it may be another program's. Remove it, or save elsewhere."));
    }
    RefusePath(path,
               StrCat("the folder holds ", Quote(name), ", which is no part of a saved state, ",
                      "and a save replaces the whole folder. Save to a folder of its own."));
  }
  return has_manifest;
}

void CheckRenamable(const fs::path& path, const struct stat& status) {
  const auto is_same = [&](const std::optional<struct stat>& other) {
    return other && other->st_dev == status.st_dev && other->st_ino == status.st_ino;
  };
  struct statx more = {};
  const bool is_mount = statx(AT_FDCWD, path.c_str(), 0, 0, &more) == 0 &&
                        (more.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  if (is_mount || is_same(StatusOf("."))) {
    RefusePath(path, StrCat("it is ", is_mount ? "a mount point" : "the working directory",
                            ", and a save replaces the whole folder. Save to a folder within it."));
  }
  if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES) {
    RefusePath(path, "it is read-only. Remove it or make it writable first.");
  }
}

// After a kill between two renames, or before the removal that follows them.
void RecoverSetAside(const StatePath& state) {
  if (!StatusOf(state.set_aside())) return;
  if (HoldsState(state.folder())) {
    RemoveStateFolder(state, state.set_aside());
  } else if (!Rename(state.set_aside(), state.folder())) {
    const int error = errno;
    FailWithErrno(error, StrCat(CannotSave(state.folder()), ": putting back the old state from ",
                                Quote(state.set_aside().native()), " failed"));
  }
}

}  // namespace

StagingFolder::StagingFolder(StatePath state, std::string token)
    : state_(std::move(state)), token_(std::move(token)), path_(state_.Staging(token_)) {}

StagingFolder::StagingFolder(const StatePath& state) : StagingFolder(state, NewStagingToken()) {
  const fs::path& target = state_.folder();
  HoldsState(target);
  if (const std::optional<struct stat> status = StatusOf(target)) CheckRenamable(target, *status);
  MakeFolders(target.parent_path());
  RemoveStagingFolders(state_);
  RecoverSetAside(state_);
  Create();
}

StagingFolder::~StagingFolder() {
  if (!swapped_) RemoveStateFolder(state_, path_);
}

void StagingFolder::Create() {
  // Under another name at first, to learn now and not after the writing that renames work.
  const fs::path first = state_.Staging(NewStagingToken());
  const std::optional<struct stat> old = StatusOf(state_.folder());
  if (mkdir(first.c_str(), 0777) != 0) FailToSave("making a folder beside it");
  if (!Rename(first, path_)) {
    const int error = errno;
    rmdir(first.c_str());
    errno = error;
    FailToSave("renaming a folder beside it");
  }
  folder_ = OpenFolder(path_);
  if (!folder_.is_open()) FailToSave("opening the new folder");
  MarkAsInUse(folder_);
  if (old) CopyAccess(state_.folder(), *old, folder_);
}

std::vector<Descriptor> StagingFolder::Commit(const Manifest& manifest) {
  const fs::path& target = state_.folder();
  std::string json;
  CompleteSaveClause(target / kManifestName, [&] {
    json = RenderManifest(manifest);
    ParseManifest(json);  // What could not be loaded replaces nothing.
  });
  WriteStagedFile(path_, kManifestName, target, json.size(), [&](OutputFile& file) {
    file.WriteLast(0, reinterpret_cast<const std::byte*>(json.data()), json.size());
  });
  if (!Sync(folder_)) FailToSave("syncing the new folder");
  const fs::path old = Swap();
  swapped_ = true;
  if (!SyncFolder(target.parent_path())) FailToSave("the new state is in place, but syncing that");
  return old.empty() ? std::vector<Descriptor>() : RemoveStateFolder(state_, old);
}

// The application may have put files of its own at the path since the call, and has moved on.
bool StagingFolder::HoldsStateOrKeepNew() const {
  try {
    return HoldsState(state_.folder());
  } catch (const Error& error) {
    const fs::path kept = StrCat(state_.folder().native(), ".saved-", token_);
    if (error.error_number() != 0 || !Rename(path_, kept)) throw;
    SyncFolder(kept.parent_path());
    FailBecause(error, error.what(), " This save is complete, and was kept as ",
                Quote(kept.native()), ".");
  }
}

fs::path StagingFolder::Swap() {
  const fs::path& target = state_.folder();
  if (!HoldsStateOrKeepNew()) {
    if (!Rename(path_, target)) FailToSave("renaming the new folder");
    return {};
  }
  fs::path old = path_;  // Nothing may throw once the folders have moved.
  if (renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) == 0)
    return old;
  if (errno != EINVAL && errno != EPERM && !IsUnsupported(errno))
    FailToSave("exchanging the folders");
  old = state_.set_aside();
  if (!Rename(target, old)) FailToSave("renaming the old folder");
  if (Rename(path_, target)) return old;
  const int error = errno;
  Rename(old, target);
  errno = error;
  FailToSave("renaming the new folder");
}

void StagingFolder::FailToSave(std::string_view step) const {
  const int error = errno;
  FailWithErrno(error, StrCat(CannotSave(state_.folder()), ": ", step, " failed"),
                error == ENOENT ? kLostToAnotherSave : "");
}

void WriteStagedFile(const fs::path& staging, std::string_view name, const fs::path& replaced,
                     std::size_t bytes, FunctionRef<void(OutputFile&)> write) {
  const fs::path path = replaced / name;  // For messages: the other name will be gone.
  const auto fail = [&](std::string_view step) {
    const int error = errno;
    FailWithErrno(error, StrCat(CannotSave(path), ": ", step, " failed"),
                  error == ENOENT ? kLostToAnotherSave : "");
  };
  const fs::path model = StatusOf(path) ? path : replaced / kManifestName;
  std::optional<struct stat> old = StatusOf(model);
  if (old && !S_ISREG(old->st_mode)) old.reset();
  Descriptor file(
      open((staging / name).c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, old ? 0600 : 0666));
  if (!file.is_open()) fail("making it in the new folder");
  if (old) CopyAccess(model, *old, file);
  OutputFile output(file, path, bytes);
  write(output);
  if (!Sync(file)) fail("syncing it");
  if (!file.Close()) fail("closing it");
}

}  // namespace paddle_lite::io
