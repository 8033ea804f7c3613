// Files, folders and commands, for tests.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace paddle_lite::test {

// A new folder that is removed with all in it.
class TempFolder {
 public:
  TempFolder();
  ~TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  const std::string& path() const { return path_; }
  // Writes a file, and the folders on the way to it. Returns its path.
  std::string Write(const std::string& name, std::string_view content) const;

 private:
  std::string path_;
};

// All of a file. The test fails if it cannot be opened.
std::string ReadFile(const std::string& path);

std::ptrdiff_t CountEntries(const std::string& folder);

// The part of a file's pages that the page cache has.
double CachedShare(const std::string& path);
void EvictFromPageCache(const std::string& path);
// Whether its file system tells what is cached, and reads past the cache.
bool HasDirectReads(const TempFolder& folder);

// The path of `name` in the folder of this program, where the build puts the commands too.
std::string BesideThisProgram(const std::string& name);

struct CommandResult {
  int status = 0;  // -1 if a signal ended it.
  std::string output = {};
};
// Runs a shell command, and collects its stdout.
CommandResult RunCommand(const std::string& command);

}  // namespace paddle_lite::test
