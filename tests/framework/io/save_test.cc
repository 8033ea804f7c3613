#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <optional>

#include "framework/io/file/atomic_file.h"
#include "framework/io/file/input_file.h"
#include "tests/framework/io/files.h"

namespace paddle_lite::test {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;
using Names = std::vector<std::string>;

class SaveFrom : public OnEachPlace {
 protected:
  const TempFolder folder_;
  const std::string path_ = folder_.path() + "/m";
};
INSTANTIATE_ON_EACH_PLACE(SaveFrom);

TEST_P(SaveFrom, WritesWiderDTypesFirstUnderAPaddedHeader) {
  const Model model = {Random("scalar", "F64", {}), Random("large", "F32", {2311, 1013}),
                       Random("none", "F32", {0, 2}), Random("b \"é\"", "BF16", {3}),
                       Random("a", "BOOL", {1, 1, 5})};
  std::size_t last_done = 0;
  SaveSafetensors(path_, Upload(model, GetParam()),
                  {.metadata = {{"format", "pt"}, {"note", "two\nlines"}},
                   .progress = [&](std::size_t done, std::size_t) { last_done = done; }});
  EXPECT_TRUE(ReadFile(path_) == Encode(model, R"({"format":"pt","note":"two\nlines"})", 8));
  EXPECT_EQ(last_done, 8 + 2311 * 1013 * 4 + 6 + 5);
  SaveSafetensors(path_, {});
  EXPECT_EQ(ReadFile(path_), Frame("{}      "));
}

TEST_P(SaveFrom, EveryDTypeComesBack) {
  const Model model = EveryDType();
  SaveSafetensors(path_, Upload(model, GetParam()));
  EXPECT_TRUE(Holds(LoadSafetensors(path_, kCpu), model));
}

TEST_P(SaveFrom, ViewsAndAliasesAreWrittenInFull) {
  const Tensor whole = FromVector<std::uint8_t>({'a', 'b', 'c', 'd'}, GetParam());
  SaveSafetensors(path_, {{"part", whole.Slice(1, 3)}, {"whole", whole}});
  EXPECT_EQ(ReadFile(path_),
            Encode({{"part", "U8", {2}, "bc"}, {"whole", "U8", {4}, "abcd"}}, "", 8));
}

// The file is cut into chunks that end anywhere within a view's rows.
TEST_P(SaveFrom, LargeStridedViewsAreWrittenInRowMajorOrder) {
  const Model model = {Random("w", "I16", {7, 2, 1'300'003})};
  const Tensor view = Upload(model, GetParam()).at("w").Slice(1, 1'300'002, 2).Permute({1, 0, 2});
  SaveSafetensors(path_, {{"w", view}});
  std::string expected;
  for (const std::size_t middle : {0, 1}) {
    for (std::size_t outer = 0; outer < 7; ++outer) {
      expected += model[0].bytes.substr(2 * ((2 * outer + middle) * 1'300'003 + 1), 2 * 1'300'001);
    }
  }
  EXPECT_TRUE(ReadFile(path_) == Encode({{"w", "I16", {2, 7, 1'300'001}, expected}}, "", 8));
}

TEST_P(SaveFrom, NeedsNoRoomInAnyHostPool) {
  const Model model = {Random("w", "U8", {9 * kMiB})};
  const Tensors tensors = Upload(model, GetParam());
  for (const Place place : {kCpu, kPinned}) {
    if (place != GetParam()) memory::SetLimit(place, 0);
  }
  SaveSafetensors(path_, tensors);
  EXPECT_TRUE(ReadFile(path_) == Encode(model, "", 8));
}

// Sets `ulimit -f` until the end of the scope. SIGXFSZ stays fatal.
class SmallFiles {
 public:
  explicit SmallFiles(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit = {bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~SmallFiles() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

class Save : public testing::Test {
 protected:
  void ExpectUntouched() const {
    EXPECT_EQ(ReadFile(path_), "old");
    EXPECT_EQ(Listing(folder_), Names{"m"});
  }
  static Tensors Small() { return {{"w", FromVector<std::uint8_t>({'x'}, kCpu)}}; }
  static Tensors Large() { return Upload({Random("w", "U8", {9 * kMiB})}, kCpu); }

  const TempFolder folder_;
  const fs::path root_ = folder_.path();
  const std::string path_ = folder_.Write("m", "old");
  const std::string small_ = Encode({{"w", "U8", {1}, "x"}}, "", 8);
};

TEST_F(Save, WaitsForPendingWork) {
  SKIP_WITHOUT(kGpu0);
  const Stream stream(kGpu0);
  SaveSafetensors(path_, {{"w", Small()["w"].To(kGpu0).ToAsync(kPinned, stream)}});
  EXPECT_EQ(ReadFile(path_), small_);
}

TEST_F(Save, PastTheFileSizeLimitIsRefusedBeforeAnyWrite) {
  const Tensors tensors = Large();
  for (const rlim_t room : {std::size_t{5}, 5 * kMiB, 9 * kMiB}) {
    int reports = 0;
    EXPECT_TRUE(Throws(kResourceExhausted, {path_, "ulimit -f", std::to_string(room)}, [&] {
      const SmallFiles limit(room);
      SaveSafetensors(path_, tensors, {.progress = [&](std::size_t, std::size_t) { ++reports; }});
    }));
    EXPECT_EQ(reports, 0);
    ExpectUntouched();
  }
  const SmallFiles exact(small_.size());
  SaveSafetensors(path_, Small());
  EXPECT_EQ(ReadFile(path_), small_);
}

TEST_F(Save, FileSizeLimitMayFallMidway) {
  std::optional<SmallFiles> limit;
  const auto lower = [&](std::size_t, std::size_t) { limit.emplace(kMiB); };
  EXPECT_TRUE(Throws(kResourceExhausted, {path_, "ulimit -f"},
                     [&] { SaveSafetensors(path_, Large(), {.progress = lower}); }));
  limit.reset();
  ExpectUntouched();
}

TEST_F(Save, KillLeavesTheOldFileAndNoLitter) {
  // Two chunks, which need no further thread: TSan allows a child none.
  const Tensors tensors = Upload({Random("w", "U8", {6 * kMiB})}, kCpu);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    SaveSafetensors(path_, tensors, {.progress = [](std::size_t, std::size_t) { raise(SIGKILL); }});
    _exit(0);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  EXPECT_EQ(ReadFile(path_), "old");
  if (!Descriptor(open(root_.c_str(), O_TMPFILE | O_WRONLY, 0600)).is_open()) {
    GTEST_SKIP() << "this file system has no unnamed files, so a kill leaves a hidden one";
  }
  ExpectUntouched();
}

TEST_F(Save, FallbackIsAtomicToo) {
  {
    io::AtomicFile abandoned(path_, /*try_unnamed=*/false);
    abandoned.Write("lost");
    EXPECT_EQ(Listing(folder_).size(), 2);
  }
  ExpectUntouched();
  io::AtomicFile first(path_, /*try_unnamed=*/false);
  io::AtomicFile second(path_, /*try_unnamed=*/false);
  first.Write("first");
  second.Write("second");
  second.Commit();
  EXPECT_EQ(ReadFile(path_), "second");
  first.Commit();
  EXPECT_EQ(ReadFile(path_), "first");
  EXPECT_EQ(Listing(folder_), Names{"m"});
}

TEST_F(Save, KeepsTheOldModeOrFollowsTheUmask) {
  const mode_t mask = umask(027);
  fs::permissions(path_, fs::perms{0664});
  SaveSafetensors(path_, Small());
  SaveSafetensors(root_ / "new", Small());
  umask(mask);
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms{0664});
  EXPECT_EQ(fs::status(root_ / "new").permissions(), fs::perms{0640});
}

TEST_F(Save, ReplacesALinkAndSparesItsTarget) {
  for (const char* target : {"m", "dangling", "link"}) {
    fs::create_symlink(target, root_ / "link");
    SaveSafetensors(root_ / "link", Small());
    EXPECT_FALSE(fs::is_symlink(root_ / "link"));
    EXPECT_EQ(ReadFile(root_ / "link"), small_);
    fs::remove(root_ / "link");
    ExpectUntouched();
  }
}

TEST_F(Save, RefusesWhatIsNotARegularFile) {
  const Descriptor open_file(open(path_.c_str(), O_RDONLY));
  ASSERT_EQ(mkfifo((root_ / "pipe").c_str(), 0600), 0);
  fs::create_symlink("pipe", root_ / "link");
  fs::create_symlink("/proc/self/fd/" + std::to_string(open_file.get()), root_ / "stdout");
  for (const char* name : {".", "pipe", "link", "stdout"}) {
    EXPECT_TRUE(Throws(kInvalidArgument, {"not a regular file"}, [&] {
      SaveSafetensors(root_ / name, {});
    })) << name;
  }
  EXPECT_TRUE(Throws(kInvalidArgument, {"not a file name"}, [] { SaveSafetensors("", {}); }));
  EXPECT_TRUE(Throws(kNotFound, {"absent/m"}, [&] { SaveSafetensors(root_ / "absent/m", {}); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"index"}, [&] { SaveSafetensors(root_ / "i.json", {}); }));
}

TEST_F(Save, RefusesAReadOnlyFile) {
  fs::permissions(root_, fs::perms::all);
  fs::permissions(path_, fs::perms{0444});
  const uid_t user = geteuid();
  constexpr uid_t kNobody = 65534;
  if (user == 0 && seteuid(kNobody) != 0) GTEST_SKIP() << "root may write any file";
  EXPECT_TRUE(Throws(kInvalidArgument, {"read-only"}, [&] { SaveSafetensors(path_, {}); }));
  ASSERT_EQ(seteuid(user), 0);
  ExpectUntouched();
}

TEST_F(Save, RefusesWhatTheFormatCannotHold) {
  const Tensor tensor = Empty({2, 3}, DType::kFloat32, kCpu);
  const auto saving = [&](const Tensors& tensors, const SaveOptions& options = {}) {
    return [=, this] { SaveSafetensors(path_, tensors, options); };
  };
  EXPECT_TRUE(Throws(kInvalidArgument, {R"('a\xff')", "UTF-8"}, saving({{"a\xff", tensor}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"UTF-8"}, saving({}, {.metadata = {{"k", "\xc0\x80"}}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"reserves"}, saving({{"__metadata__", tensor}})));
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"'w'", "no memory"}, saving({{"w", Tensor()}})));
  ExpectUntouched();
}

}  // namespace
}  // namespace paddle_lite::test
