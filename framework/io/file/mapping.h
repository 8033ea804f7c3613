#pragma once

#include <cstddef>

#include "framework/io/file/input_file.h"

namespace paddle_lite::io {

// The pages of a whole file, which other processes that map or read it share.
class FileMapping {
 public:
  explicit FileMapping(const InputFile& file);
  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;
  ~FileMapping() { ReleasePages(pages_); }

  std::byte* data() const { return pages_.ptr; }

 private:
  Region pages_;
};

}  // namespace paddle_lite::io
