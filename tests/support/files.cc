#include "tests/support/files.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include "framework/io/file/direct_file.h"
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

double CachedShare(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY));
  const std::size_t size = std::filesystem::file_size(path);
  void* pages = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  std::vector<unsigned char> cached(DivideUp(size, PageSize()));
  EXPECT_EQ(mincore(pages, size, cached.data()), 0);
  munmap(pages, size);
  return static_cast<double>(std::ranges::count(cached, 1)) / static_cast<double>(cached.size());
}

void EvictFromPageCache(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY));
  EXPECT_EQ(fdatasync(file.get()), 0);
  EXPECT_EQ(posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED), 0);
}

bool HasDirectReads(const TempFolder& folder) {
  const std::string path = folder.Write("probed", std::string(kMiB, 'x'));
  EvictFromPageCache(path);
  const io::InputFile file(path);
  return io::ProbeIsCold(file, kMiB / 2) && io::TryToOpenDirect(file).is_open();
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
