// Each call that stores a file fails in turn, and the path holds one whole version throughout.
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>

#include "framework/io/file/atomic_file.h"
#include "tests/safety/sweep.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

namespace fs = std::filesystem;
using Content = std::optional<std::string>;

std::vector<Fault> FileFaults() {
  std::vector<Fault> faults;
  for (const char* call : {"close", "fsync", "linkat", "renameat"}) {
    for (const bool lasting : {false, true}) faults.push_back({.call = call, .lasting = lasting});
  }
  return faults;
}

Content ContentOf(const std::string& path) {
  if (!std::filesystem::exists(path)) return std::nullopt;
  return ReadFile(path);
}

// Runs `write` on a path that holds `old`. It has to leave `expected` there, or throw and leave
// `old`.
void ExpectAllOrNothing(Trial& trial, const Content& old, const std::string& expected,
                        const std::function<void(const std::string&)>& write) {
  const TempFolder folder;
  const std::string path = folder.path() + "/m";
  if (old) folder.Write("m", *old);
  const std::ptrdiff_t descriptors = CountEntries("/proc/self/fd");
  const auto expect_only = [&](const Content& content) {
    EXPECT_EQ(ContentOf(path), content);
    EXPECT_EQ(CountEntries(folder.path()), content ? 1 : 0);
    EXPECT_EQ(CountEntries("/proc/self/fd"), descriptors);
  };
  trial.Do([&] {
    try {
      write(path);
    } catch (...) {
      expect_only(old);
      throw;
    }
  });
  expect_only(expected);
}

void Save(Trial& trial, const Content& old) {
  const std::string header = R"({"w":{"dtype":"U8","shape":[3],"data_offsets":[0,3]}}   )";
  const std::string length = static_cast<char>(header.size()) + std::string(7, '\0');
  ExpectAllOrNothing(trial, old, length + header + "new", [](const std::string& path) {
    SaveSafetensors(path, {{"w", FromVector<std::uint8_t>({'n', 'e', 'w'}, kCpu)}});
  });
}

TEST(FileFaultTest, SavingANewFile) {
  Sweep([](Trial& trial) { Save(trial, std::nullopt); }, FileFaults());
}

TEST(FileFaultTest, SavingOverAFile) {
  Sweep([](Trial& trial) { Save(trial, "old"); }, FileFaults());
}

void ReplaceThroughAHiddenFile(Trial& trial) {
  ExpectAllOrNothing(trial, "old", "new", [](const std::string& path) {
    io::AtomicFile file(path, /*try_unnamed=*/false);
    file.Write("new");
    file.Commit();
  });
}

TEST(FileFaultTest, SavingWithoutUnnamedFiles) { Sweep(ReplaceThroughAHiddenFile, FileFaults()); }

}  // namespace
}  // namespace paddle_lite::test
