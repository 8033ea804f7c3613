#include "framework/io/file/mapping.h"

#include <sys/mman.h>

#include <cerrno>

namespace paddle_lite::io {

FileMapping::FileMapping(const InputFile& file) {
  const std::size_t size = file.version().size;
  const auto map = [&](int protection) {
    return mmap(nullptr, size, protection, MAP_PRIVATE | MAP_NORESERVE, file.descriptor(), 0);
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

}  // namespace paddle_lite::io
