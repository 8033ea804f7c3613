#include "framework/io/file/input_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <ctime>
#include <thread>

#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

[[noreturn]] void FailToRead(int error_number, const std::string& path) {
  FailWithErrno(error_number, StrCat("Cannot read ", Quote(path)));
}

[[noreturn]] void FailAsChanged(const std::string& path) {
  Fail(ErrorCode::kPreconditionNotMet, "Cannot read ", Quote(path),
       ": it has changed since its header was read. Load it again once nothing writes to it.");
}

FileVersion VersionOf(const Descriptor& fd, const std::string& path) {
  struct stat status = {};
  if (fstat(fd.get(), &status) != 0) FailToRead(errno, path);
  if (!S_ISREG(status.st_mode)) {
    Fail(ErrorCode::kInvalidArgument, "Cannot read ", Quote(path),
         ": it is not a regular file. Copy what a pipe or a device gives into a file first.");
  }
  return {path,
          status.st_dev,
          status.st_ino,
          static_cast<std::size_t>(status.st_size),
          {status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
          {status.st_ctim.tv_sec, status.st_ctim.tv_nsec}};
}

bool SameContent(const FileVersion& a, const FileVersion& b) {
  return a.size == b.size && a.modified == b.modified;
}

// FUSE renumbers an inode that the kernel has dropped from its cache, and a remount renumbers the
// device. A file that has taken another's place has a later status change, which no call can set.
// But two files can share that time, so where inode numbers last, they decide.
bool SameFile(const Descriptor& fd, const FileVersion& a, const FileVersion& b) {
  if (a.inode != b.inode && IsOnLocalFileSystem(fd)) return false;
  return (a.device == b.device && a.inode == b.inode) || a.status_changed == b.status_changed;
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
Descriptor OpenToRead(const std::string& path) {
  Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!fd.is_open() || fcntl(fd.get(), F_SETFL, 0) != 0) FailToRead(errno, path);
  return fd;
}

// File times come from a clock that ticks every few milliseconds, so a change within the tick of
// the last one would leave them as they are.
void WaitForNextTick(const FileVersion& version) {
  // A tick takes at most 10 ms. A time that is further ahead comes from another machine's clock.
  constexpr std::int64_t kLongestWaitNs = 20'000'000;
  constexpr std::int64_t kSecondNs = 1'000'000'000;
  const auto [seconds, nanoseconds] = version.status_changed;
  while (true) {
    timespec now = {};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (seconds < now.tv_sec || seconds > now.tv_sec + 1) return;
    const std::int64_t ahead = (seconds - now.tv_sec) * kSecondNs + nanoseconds - now.tv_nsec;
    if (ahead < 0 || ahead > kLongestWaitNs) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// A write sets the file's times as it starts, and holds the inode's lock until it ends. A read does
// not take that lock, but a search for data does. From the end, there is nothing to search.
void WaitForWrite(const Descriptor& fd, const FileVersion& version) {
  lseek(fd.get(), static_cast<off_t>(version.size), SEEK_DATA);
}

}  // namespace

bool IsOnLocalFileSystem(const Descriptor& fd) {
  constexpr std::array<std::uint32_t, 6> kLocal = {EXT4_SUPER_MAGIC,  XFS_SUPER_MAGIC,
                                                   BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                                                   TMPFS_MAGIC,       OVERLAYFS_SUPER_MAGIC};
  struct statfs mount = {};
  return fstatfs(fd.get(), &mount) == 0 &&
         std::ranges::count(kLocal, static_cast<std::uint32_t>(mount.f_type)) > 0;
}

InputFile::InputFile(const std::string& path)
    : fd_(OpenToRead(path)), version_(VersionOf(fd_, path)) {
  // After these, every write that `version_` reflects is over, and any other will change it.
  WaitForNextTick(version_);
  WaitForWrite(fd_, version_);
}

InputFile::InputFile(const FileVersion& version)
    : fd_(OpenToRead(version.path)), version_(VersionOf(fd_, version.path)) {
  if (!SameFile(fd_, version_, version) || !SameContent(version_, version))
    FailAsChanged(version.path);
}

InputFile::InputFile(const std::string& path, std::string content)
    : version_{.path = path, .size = content.size()}, content_(std::move(content)) {}

bool InputFile::IsLocal() const { return IsOnLocalFileSystem(fd_); }

void InputFile::Read(std::size_t offset, std::span<iovec> buffers) const {
  if (!fd_.is_open()) {
    for (const iovec& buffer : buffers) {
      offset += content_.copy(static_cast<char*>(buffer.iov_base), buffer.iov_len, offset);
    }
    return;
  }
  while (!buffers.empty()) {
    const ssize_t result = preadv(fd_.get(), buffers.data(), static_cast<int>(buffers.size()),
                                  static_cast<off_t>(offset));
    if (result < 0 && errno == EINTR) continue;
    if (result < 0) FailToRead(errno, version_.path);
    if (result == 0) FailAsChanged(version_.path);
    auto got = static_cast<std::size_t>(result);
    offset += got;
    for (; !buffers.empty() && got >= buffers[0].iov_len; buffers = buffers.subspan(1)) {
      got -= buffers[0].iov_len;
    }
    if (got > 0) {
      buffers[0] = {static_cast<std::byte*>(buffers[0].iov_base) + got, buffers[0].iov_len - got};
    }
  }
}

void InputFile::Read(std::size_t offset, void* buffer, std::size_t bytes) const {
  iovec whole = {buffer, bytes};
  if (bytes > 0) Read(offset, std::span(&whole, 1));
}

std::string InputFile::ReadText(std::size_t offset, std::size_t bytes) const {
  std::string text(bytes, '\0');
  Read(offset, text.data(), bytes);
  return text;
}

void InputFile::CheckUnchanged() const {
  if (!fd_.is_open()) return;
  if (!SameContent(VersionOf(fd_, version_.path), version_)) FailAsChanged(version_.path);
}

}  // namespace paddle_lite::io
