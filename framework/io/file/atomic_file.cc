#include "framework/io/file/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <utility>

#include "framework/io/file/file_access.h"
#include "framework/io/file/path_hint.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

[[noreturn]] void Refuse(const std::string& path, std::string_view why) {
  Fail(ErrorCode::kInvalidArgument, "Cannot save ", Quote(path), ": ", why);
}

// The status of the file that `path` leads to, if there is one. Throws if it must not be replaced.
std::optional<struct stat> Replaceable(const std::string& path) {
  if (path.empty() || path.back() == '/' || path.find('\0') != std::string::npos) {
    Refuse(path, "it is not a file name.");
  }
  // /dev/stdout is such a link, and may lead to a regular file.
  std::array<char, 6> target = {};
  const bool is_link = readlink(path.c_str(), target.data(), target.size()) >= 0;
  if (std::string_view(target.data(), target.size()) == "/proc/") {
    Refuse(path, "it is not a regular file. Give a file's name.");
  }
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    const int error = errno;
    if (is_link || error == ENOENT) return std::nullopt;
    FailWithErrno(error, StrCat("Cannot save ", Quote(path)));
  }
  if (!S_ISREG(status.st_mode)) Refuse(path, "it is not a regular file. Give a file's name.");
  if (!is_link && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES) {
    Refuse(path, "it is read-only. Remove it or make it writable first.");
  }
  return status;
}

// The name under which `create` succeeded. Empty, with errno set, if it failed for good.
std::string CreateHidden(FunctionRef<bool(const char*)> create) {
  for (int attempt = 0;; ++attempt) {
    std::string name = StrCat(".paddle_lite-", getpid(), "-", attempt, ".tmp");
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

// An unnamed file can be linked only through this path, short of privileges.
std::string ProcPath(const Descriptor& file) { return StrCat("/proc/self/fd/", file.get()); }

}  // namespace

AtomicFile::AtomicFile(const std::string& path, bool try_unnamed) : AtomicFile() {
  path_ = path;
  const std::optional<struct stat> old = Replaceable(path);
  const std::size_t name_start = path.rfind('/') + 1;
  name_ = path.substr(name_start);
  const std::string folder = path.substr(0, name_start) + ".";
  folder_ = Descriptor(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder_.is_open()) {
    const int error = errno;
    if (error != ENOENT) FailToSave(error);
    FailWithErrno(ENOENT, StrCat("Cannot save ", Quote(path)), PathHint(path));
  }

  renames_ = CanRename();
  if (renames_) {
    CreateTemporary(old ? 0600 : 0666, try_unnamed);
    if (old) CopyAccess(path, *old, file_);
  } else if (faccessat(folder_.get(), name_.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
    Fail(ErrorCode::kUnimplemented, "Cannot save ", Quote(path),
         ": it exists, and its file system cannot rename, so a failure would lose the old file. "
         "Save under another name, or remove it first.");
  }
}

AtomicFile::~AtomicFile() { RemoveUnfinished(); }

// Only a trial tells, and an empty file makes it cheap where files are uploaded.
bool AtomicFile::CanRename() {
  unfinished_name_ = CreateHidden([&](const char* name) { return Create(name, 0600).is_open(); });
  if (unfinished_name_.empty()) FailToSave(errno);
  std::string moved = unfinished_name_ + ".tmp";
  const bool renamed =
      renameat(folder_.get(), unfinished_name_.c_str(), folder_.get(), moved.c_str()) == 0;
  if (!renamed && errno != EPERM && !IsUnsupported(errno)) FailToSave(errno, "renaming");
  if (renamed) unfinished_name_ = std::move(moved);
  RemoveUnfinished();
  return renamed;
}

Descriptor AtomicFile::Create(const char* name, mode_t mode) const {
  return Descriptor(openat(folder_.get(), name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
}

void AtomicFile::CreateTemporary(mode_t mode, bool try_unnamed) {
  if (try_unnamed) {
    file_ = Descriptor(openat(folder_.get(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
    if (file_.is_open() && access(ProcPath(file_).c_str(), F_OK) == 0) return;
  }
  unfinished_name_ = CreateHidden([&](const char* name) {
    file_ = Create(name, mode);
    return file_.is_open();
  });
  if (unfinished_name_.empty()) FailToSave(errno);
}

// As late as possible, since such a mount may not remove files either.
void AtomicFile::CreateUnderOwnName() {
  std::string name = name_;  // Nothing may throw between creating the file and noting its name.
  file_ = Create(name.c_str(), 0666);
  if (!file_.is_open()) FailToSave(errno);
  unfinished_name_ = std::move(name);
}

void AtomicFile::RemoveUnfinished() {
  file_ = Descriptor();  // NFS and FUSE would only hide a file that is open.
  if (!unfinished_name_.empty()) unlinkat(folder_.get(), unfinished_name_.c_str(), 0);
  unfinished_name_.clear();
}

OutputFile& AtomicFile::Start(std::size_t bytes) {
  if (!file_.is_open()) {
    CheckFileSizeLimit(bytes, StrCat("Cannot save ", Quote(path_)));
    CreateUnderOwnName();
  }
  return output_.emplace(file_, path_, bytes, /*sequential=*/!renames_);
}

void AtomicFile::Write(std::string_view content) {
  Start(content.size())
      .WriteLast(0, reinterpret_cast<const std::byte*>(content.data()), content.size());
}

void AtomicFile::Commit() {
  if (!Sync(file_)) FailToSave(errno, "syncing");
  if (unfinished_name_.empty()) {
    // A link cannot replace a file, so the new one has a hidden name for a moment.
    const std::string source = ProcPath(file_);
    unfinished_name_ = CreateHidden([&](const char* name) {
      return linkat(AT_FDCWD, source.c_str(), folder_.get(), name, AT_SYMLINK_FOLLOW) == 0;
    });
    if (unfinished_name_.empty()) FailToSave(errno, "naming");
  }
  // Some mounts upload the data only now.
  if (!file_.Close()) FailToSave(errno, "closing");
  if (renames_ &&
      renameat(folder_.get(), unfinished_name_.c_str(), folder_.get(), name_.c_str()) != 0) {
    FailToSave(errno, "renaming");
  }
  unfinished_name_.clear();
  // The file is in place by now, so a folder that cannot be synced is no reason to report failure.
  const Descriptor folder(openat(folder_.get(), ".", O_RDONLY | O_CLOEXEC));
  if (folder.is_open()) fsync(folder.get());
}

void AtomicFile::FailToSave(int error_number, std::string_view step) const {
  const std::string when = step.empty() ? "" : StrCat(": ", step, " the new file failed");
  FailWithErrno(error_number, StrCat("Cannot save ", Quote(path_), when));
}

}  // namespace paddle_lite::io
