#include "framework/distributed/local/shared_segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "platform/internal.h"

namespace paddle_lite::distributed {

Descriptor MakeMemoryFile(std::size_t bytes) {
  const std::string failure = "Cannot make " + FormatBytes(bytes) + " of shared memory";
  CheckFileSizeLimit(bytes, failure);
  Descriptor file(memfd_create("paddle_lite", MFD_CLOEXEC));
  // Taking the pages now turns a shortage into an error rather than a SIGBUS later.
  int error = !file.is_open() ? errno : EINTR;
  while (error == EINTR) error = posix_fallocate(file.get(), 0, static_cast<off_t>(bytes));
  if (error == EMFILE)
    FailWithErrno(error, "Each symmetric buffer holds a file, so raise `ulimit -n`");
  if (error != 0) FailWithErrno(error, failure);
  return file;
}

SharedSegment::SharedSegment(int fd, std::size_t bytes)
    : data_(ReservePages(RoundUp(bytes, PageSize()))), bytes_(RoundUp(bytes, PageSize())) {
  if (data_ == nullptr ||
      mmap(data_, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
    const int error = errno;
    if (data_ != nullptr) ReleasePages({data_, bytes_});
    FailWithErrno(error, "Cannot map " + FormatBytes(bytes) + " of shared memory");
  }
  // Shared memory gets huge pages only on request. Kernels before 6.1 decline, which is no error.
  constexpr int kCollapse = 25;
  if (bytes_ >= kHugePage) madvise(data_, RoundDown(bytes_, kHugePage), kCollapse);
}

SharedSegment::~SharedSegment() {
  if (data_ != nullptr) ReleasePages({data_, bytes_});
}

}  // namespace paddle_lite::distributed
