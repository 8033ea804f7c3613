#pragma once

#include <cstddef>

#include "framework/io/file/input_file.h"

namespace paddle_lite::io {

// The pages of a file, which other processes that map or read it share.
class FileMapping {
 public:
  // Those that hold `bytes` bytes from `offset` on.
  FileMapping(const InputFile& file, std::size_t offset, std::size_t bytes);
  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;
  ~FileMapping() { ReleasePages(pages_); }

  // The byte at that offset.
  std::byte* data() const { return pages_.ptr + skipped_; }

 private:
  std::size_t skipped_;
  Region pages_;
};

// Reads in a part of a mapping of `file`, so that using it takes no page fault. Throws for a read
// that would then have raised SIGBUS.
void Populate(const InputFile& file, Region part);

}  // namespace paddle_lite::io
