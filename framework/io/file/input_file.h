#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::io {

// A file as it once was: enough to open it again and to tell if it has changed.
struct FileVersion {
  std::string path = {};
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::size_t size = 0;
  // Seconds and nanoseconds.
  std::pair<std::int64_t, std::int64_t> modified = {};
  std::pair<std::int64_t, std::int64_t> status_changed = {};
};

// Whether it is on a disk or in the memory of this machine. These keep their inode numbers.
bool IsOnLocalFileSystem(const Descriptor& fd);

// A regular file, open for reading. Thread-safe.
class InputFile {
 public:
  // Waits for a write that is under way, where the file system shows one.
  explicit InputFile(const std::string& path);
  // Throws if the file is no longer that version.
  explicit InputFile(const FileVersion& version);
  // A file in memory, which messages call `path`.
  InputFile(const std::string& path, std::string content);

  const FileVersion& version() const { return version_; }
  // -1 for a file in memory.
  int descriptor() const { return fd_.get(); }

  // Whether it is on a disk or in the memory of this machine.
  bool IsLocal() const;

  // These fill all that they are given, from within version().size, or throw. `buffers` are at most
  // IOV_MAX, none empty, and are used up.
  void Read(std::size_t offset, std::span<iovec> buffers) const;
  void Read(std::size_t offset, void* buffer, std::size_t bytes) const;
  std::string ReadText(std::size_t offset, std::size_t bytes) const;

  // Call it after reading: it throws if the bytes may have come from another version.
  void CheckUnchanged() const;

 private:
  Descriptor fd_;
  FileVersion version_;
  std::string content_;
};

}  // namespace paddle_lite::io
