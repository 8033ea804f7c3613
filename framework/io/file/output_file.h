#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include "platform/internal.h"

namespace paddle_lite::io {

// Fills a new file of a known size, past the page cache if it is large and its file system allows
// that. Errors start with "Cannot save <path>".
class OutputFile {
 public:
  // `file` outlives it. Throws if the disk or `ulimit -f` is known to have no room.
  OutputFile(const Descriptor& file, std::string path, std::size_t bytes, bool sequential = false);

  // Whether the writes must come in order: if the caller says so, as for a file that a kill must
  // leave short, and on FUSE, which may upload them.
  bool sequential() const { return sequential_; }

  // Whole sectors, in the file and in memory. Thread-safe.
  void WriteSectors(std::size_t offset, const std::byte* data, std::size_t bytes);
  // Of any size. No other write is under way or follows.
  void WriteLast(std::size_t offset, const std::byte* data, std::size_t bytes);

 private:
  bool SetDirect(bool direct) const;
  std::string Failure() const { return StrCat("Cannot save ", Quote(path_)); }

  const int descriptor_;
  const std::string path_;
  const bool sequential_;
  std::atomic<bool> direct_ = false;
};

// Runs `step`, and makes a sentence about saving `path` of the clause that it may throw.
template <typename Step>
auto CompleteSaveClause(const std::string& path, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    FailBecause(error, "Cannot save ", Quote(path), ": ", error.what());
  }
}

// Returns false, with errno set, if what was written to a file or a folder may not be on the disk.
[[nodiscard]] bool Sync(const Descriptor& file);

}  // namespace paddle_lite::io
