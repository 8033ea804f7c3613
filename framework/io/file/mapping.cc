#include "framework/io/file/mapping.h"

#include <sys/mman.h>

#include <cerrno>

namespace paddle_lite::io {

FileMapping::FileMapping(const InputFile& file, std::size_t offset, std::size_t bytes)
    : skipped_(offset % PageSize()) {
  const std::size_t size = skipped_ + bytes;
  const auto map = [&](int protection) {
    return mmap(nullptr, size, protection, MAP_PRIVATE | MAP_NORESERVE, file.descriptor(),
                static_cast<off_t>(offset - skipped_));
  };
  // PyTorch ignores that a tensor is read-only. Its write then gets a copy of the page, and no
  // SIGSEGV. Where memory is never overcommitted, there may be no room to promise that.
  void* pages = map(PROT_READ | PROT_WRITE);
  if (pages == MAP_FAILED && errno == ENOMEM) pages = map(PROT_READ);
  if (pages == MAP_FAILED) {
    FailWithErrno(errno, StrCat("Cannot map ", Quote(file.version().path)), " Read it instead.");
  }
  pages_ = {static_cast<std::byte*>(pages), size};
}

void Populate(const InputFile& file, Region part) {
  const Region pages = part.Around(PageSize());
  // A kernel before 5.14 does not know the advice, and maps the pages as they are used.
  if (madvise(pages.ptr, pages.size, MADV_POPULATE_READ) == 0 || errno == EINVAL) return;
  const int error = errno == EFAULT ? EIO : errno;
  file.CheckUnchanged();
  FailWithErrno(error, StrCat("Cannot read ", Quote(file.version().path)));
}

}  // namespace paddle_lite::io
