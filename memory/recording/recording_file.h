#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "platform/internal.h"

namespace paddle_lite::memory {

// A recording's first line is this, a space and the version. docs/recording.md has the format.
inline constexpr std::string_view kRecordingTitle = "paddle_lite recording";
inline constexpr unsigned kRecordingVersion = 1;

// "job.trace" becomes "job.rank3.trace".
std::string TaggedPath(const std::string& path, std::string_view tag, int number);

// `path` as an absolute one, with this process's rank and restart in it if it has them.
std::string PathForThisRank(const std::string& path);

// The file that one process records into. Nothing is buffered, so a kill loses nothing.
class RecordingFile {
 public:
  // If `inherited` from a parent, or if another process is recording there, `path` gets this
  // process's id in it. Throws if the file holds anything but a recording.
  RecordingFile(const std::string& path, bool inherited);

  // The first call replaces an earlier recording, so a process that never allocates leaves it be.
  void Write(std::string_view text);
  bool written() const { return size_ > 0; }

 private:
  // False if another process has it.
  bool Open(const std::string& path);

  [[noreturn]] void Refuse(int error_number) const;

  std::string path_;
  Descriptor file_;
  std::size_t size_ = 0;
};

}  // namespace paddle_lite::memory
