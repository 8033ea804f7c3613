#include "tests/support/files.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "platform/os/read_text.h"

namespace paddle_lite::test {

TempFolder::TempFolder() : path_(std::filesystem::temp_directory_path() / "paddle_lite_XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempFolder::Write(const std::string& name, std::string_view content) const {
  const std::filesystem::path file = std::filesystem::path(path_) / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::string ReadFile(const std::string& path) {
  EXPECT_TRUE(std::ifstream(path).is_open()) << "cannot open " << path;
  return ReadText(path);
}

std::ptrdiff_t CountEntries(const std::string& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

std::string BesideThisProgram(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

CommandResult RunCommand(const std::string& command) {
  std::FILE* const pipe = popen(command.c_str(), "r");
  CommandResult result;
  for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) result.output += static_cast<char>(byte);
  const int status = pclose(pipe);
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  return result;
}

}  // namespace paddle_lite::test
