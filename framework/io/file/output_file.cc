#include "framework/io/file/output_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "framework/io/file/file_access.h"

namespace paddle_lite::io {
namespace {

// A smaller file gains nothing by it, and is better left in the cache for its next reader.
constexpr std::size_t kLeastWrittenDirectly = 32 * kMiB;

bool IsOnFuse(int descriptor) {
  struct statfs mount = {};
  return fstatfs(descriptor, &mount) == 0 && mount.f_type == FUSE_SUPER_MAGIC;
}

}  // namespace

OutputFile::OutputFile(const Descriptor& file, std::string path, std::size_t bytes, bool sequential)
    : descriptor_(file.get()),
      path_(std::move(path)),
      sequential_(sequential || IsOnFuse(descriptor_)) {
  CheckFileSizeLimit(bytes, Failure());
  if (sequential_ || bytes < kLeastWrittenDirectly) return;
  // Direct writes that extend a file take turns. Where this is unsupported, they still work.
  if (fallocate(descriptor_, 0, 0, static_cast<off_t>(bytes)) != 0) {
    const int error = errno;
    if (error == ENOSPC || error == EDQUOT) {
      FailWithErrno(error, Failure(), StrCat(" The file needs ", FormatBytes(bytes), "."));
    }
  }
  direct_ = SetDirect(true);
}

bool OutputFile::SetDirect(bool direct) const {
  return fcntl(descriptor_, F_SETFL, direct ? O_DIRECT : 0) == 0;
}

void OutputFile::WriteSectors(std::size_t offset, const std::byte* data, std::size_t bytes) {
  if (offset + bytes > FileSizeLimit()) CheckFileSizeLimit(offset + bytes, Failure());
  for (std::size_t done = 0; done < bytes;) {
    const bool was_direct = direct_;
    const ssize_t written =
        pwrite(descriptor_, data + done, bytes - done, static_cast<off_t>(offset + done));
    if (written >= 0) {
      done += written;
      continue;
    }
    const int error = errno;
    // Some file systems take the flag but not the write, and some drivers' pages allow none.
    if (was_direct && (error == EINVAL || error == EFAULT) && SetDirect(false)) {
      direct_ = false;
    } else if (error != EINTR) {
      FailWithErrno(error, Failure());
    }
  }
}

void OutputFile::WriteLast(std::size_t offset, const std::byte* data, std::size_t bytes) {
  if (direct_ && SetDirect(false)) direct_ = false;
  WriteSectors(offset, data, bytes);
}

bool Sync(const Descriptor& file) {
  return fsync(file.get()) == 0 || errno == EINVAL || IsUnsupported(errno);
}

}  // namespace paddle_lite::io
