// Mounts that are not a local disk. The linker's --wrap sends the library's calls here.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <filesystem>

#include "framework/io/file/atomic_file.h"
#include "tests/framework/io/files.h"

namespace paddle_lite::test {
namespace {

struct MountFaults {
  bool no_unnamed_files = false;
  int rename_error = 0;
  bool upload_fails = false;  // Closing a file that was written loses it.
  ino_t inode_shift = 0;
  int file_system = 0;
};
MountFaults faults;

int FailWith(int error) {
  errno = error;
  return -1;
}

}  // namespace

extern "C" {

decltype(close) __real_close;
decltype(fstat) __real_fstat;
decltype(fstatfs) __real_fstatfs;
decltype(openat) __real_openat;
decltype(renameat) __real_renameat;

int __wrap_close(int file) {
  const bool lost = faults.upload_fails && lseek(file, 0, SEEK_END) > 0 && ftruncate(file, 0) == 0;
  const int result = __real_close(file);
  return lost ? FailWith(EIO) : result;
}

int __wrap_fstat(int file, struct stat* status) {
  const int result = __real_fstat(file, status);
  if (result == 0) status->st_ino += faults.inode_shift;
  return result;
}

int __wrap_fstatfs(int file, struct statfs* status) {
  const int result = __real_fstatfs(file, status);
  if (result == 0 && faults.file_system != 0) status->f_type = faults.file_system;
  return result;
}

int __wrap_openat(int folder, const char* name, int flags, ...) {
  const bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  if (unnamed && faults.no_unnamed_files) return FailWith(EOPNOTSUPP);
  std::va_list rest;
  va_start(rest, flags);
  const mode_t mode = unnamed || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return __real_openat(folder, name, flags, mode);
}

int __wrap_renameat(int from_folder, const char* from, int to_folder, const char* to) {
  if (faults.rename_error != 0) return FailWith(faults.rename_error);
  return __real_renameat(from_folder, from, to_folder, to);
}

}  // extern "C"

namespace {

using enum ErrorCode;
using Names = std::vector<std::string>;

class Mount : public testing::Test {
 protected:
  void TearDown() override { faults = {}; }
  void Save(const SaveOptions& options = {}) const {
    SaveSafetensors(path_, Upload(model_, kCpu), options);
  }

  const TempFolder folder_;
  const std::string path_ = folder_.path() + "/m";
  const Model model_ = {Random("w", "F32", {5})};
};

TEST_F(Mount, FailedCloseLeavesTheOldFile) {
  for (const bool no_unnamed_files : {false, true}) {
    folder_.Write("m", "old");
    faults = {.no_unnamed_files = no_unnamed_files, .upload_fails = true};
    EXPECT_TRUE(Throws(kExternal, {path_, "closing", "Input/output"}, [&] { Save(); }));
    faults = {};
    EXPECT_EQ(ReadFile(path_), "old");
    EXPECT_EQ(Listing(folder_), Names{"m"});
  }
}

TEST_F(Mount, WithoutRenameSavesANewFileAndRefusesToReplaceIt) {
  for (const int error : {ENOSYS, EOPNOTSUPP, EPERM}) {
    faults = {.no_unnamed_files = error != EPERM, .rename_error = error};
    Save();
    EXPECT_EQ(ReadFile(path_), Encode(model_, "", 8));
    const auto never = [](std::size_t, std::size_t) { ADD_FAILURE() << "it wrote first"; };
    EXPECT_TRUE(Throws(kUnimplemented, {path_, "rename", "another name"},
                       [&] { SaveSafetensors(path_, {}, {.progress = never}); }));
    EXPECT_EQ(ReadFile(path_), Encode(model_, "", 8));
    EXPECT_EQ(Listing(folder_), Names{"m"});
    std::filesystem::remove(path_);
  }
}

TEST_F(Mount, WithoutRenameAFailedSaveLeavesNothing) {
  faults = {.no_unnamed_files = true, .rename_error = ENOSYS, .upload_fails = true};
  EXPECT_TRUE(Throws(kExternal, {"closing"}, [&] { Save(); }));
  EXPECT_EQ(Listing(folder_), Names{});
}

TEST_F(Mount, WithoutRenameAFileThatAppearsMeanwhileIsSpared) {
  faults = {.no_unnamed_files = true, .rename_error = ENOSYS};
  {
    io::AtomicFile file(path_);
    EXPECT_EQ(Listing(folder_), Names{});
    folder_.Write("m", "theirs");
    EXPECT_TRUE(Throws(kAlreadyExists, {path_}, [&] { file.Write("ours"); }));
  }
  EXPECT_EQ(ReadFile(path_), "theirs");
}

TEST_F(Mount, RenumberedInodeIsStillTheSameFile) {
  folder_.Write("m", Encode(model_));
  const SafetensorsReader reader(path_);
  // On a local disk that is another file, whose times may well be the same.
  faults = {.inode_shift = 1000, .file_system = EXT4_SUPER_MAGIC};
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"changed"}, [&] { reader.ReadAll(kCpu); }));
  faults.file_system = FUSE_SUPER_MAGIC;
  EXPECT_TRUE(Holds(reader.ReadAll(kCpu), model_));

  const auto time = std::filesystem::last_write_time(path_);
  std::filesystem::rename(folder_.Write("next", Encode({Random("w", "F32", {5})})), path_);
  std::filesystem::last_write_time(path_, time);
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"changed"}, [&] { reader.ReadAll(kCpu); }));
}

}  // namespace
}  // namespace paddle_lite::test
