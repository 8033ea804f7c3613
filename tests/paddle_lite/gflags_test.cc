// The flags, as an application that links gflags sees them.
#include <gflags/gflags.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

constexpr const char* kFraction = "fraction_of_cuda_pinned_memory_to_use";
constexpr const char* kLimit = "cuda_pinned_memory_limit_mb";

void SetThroughGflags(const std::string& name, const std::string& value) {
  ASSERT_NE(gflags::SetCommandLineOption(name.c_str(), value.c_str()), "") << name;
}

void SetDirectly(const std::string& name, const std::string& value) { SetFlag(name, value); }

std::string SeenByGflags(const std::string& name) {
  return gflags::GetCommandLineFlagInfoOrDie(name.c_str()).current_value;
}

using Setter = void (*)(const std::string& name, const std::string& value);

class FlagSaverTest : public testing::TestWithParam<Setter> {
 protected:
  static void Set(const std::string& name, const std::string& value) { GetParam()(name, value); }
};
INSTANTIATE_TEST_SUITE_P(, FlagSaverTest, testing::Values(SetThroughGflags, SetDirectly),
                         [](const auto& run) { return run.index == 0 ? "gflags" : "SetFlag"; });

TEST_P(FlagSaverTest, RestoresThePinnedLimit) {
  const std::size_t before = memory::GetStats(kPinned).limit;
  {
    const gflags::FlagSaver saver;
    Set(kFraction, "0");
    EXPECT_TRUE(
        Throws(ErrorCode::kResourceExhausted, {kFraction}, [] { memory::Alloc(kPinned, kMiB); }));
  }
  EXPECT_NO_THROW(memory::Alloc(kPinned, kMiB));
  EXPECT_EQ(memory::GetStats(kPinned).limit, before);
}

TEST_P(FlagSaverTest, RestoresALimitThatTheApplicationHadSet) {
  memory::SetLimit(kPinned, 64 * kMiB);
  {
    const gflags::FlagSaver saver;
    Set(kLimit, "8");
    {
      const gflags::FlagSaver inner;
      Set(kLimit, "4");
    }
    EXPECT_EQ(memory::GetStats(kPinned).limit, 8 * kMiB);
  }
  EXPECT_EQ(memory::GetStats(kPinned).limit, 64 * kMiB);
}

TEST_P(FlagSaverTest, ARestoredRecordingSparesItsEarlierFile) {
  const TempFolder folder;
  const std::string path = folder.path() + "/job.trace";
  Set("memory_trace_file", path);
  for (int i = 0; i < 100; ++i) memory::Alloc(kCpu, 100);
  std::uintmax_t recorded = 0;
  {
    const gflags::FlagSaver saver;
    Set("memory_trace_file", "");
    recorded = std::filesystem::file_size(path);
  }
  memory::Alloc(kCpu, 100);
  EXPECT_EQ(std::filesystem::file_size(path), recorded);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
  Set("memory_trace_file", "");
}

TEST_P(FlagSaverTest, ARestoredLimitBindsMemoryThatThePoolHasKept) {
  SetFlag(kLimit, "4");
  {
    const gflags::FlagSaver saver;
    Set(kLimit, "16");
    memory::Alloc(kPinned, 8 * kMiB);
  }
  EXPECT_TRUE(
      Throws(ErrorCode::kResourceExhausted, {kLimit}, [] { memory::Alloc(kPinned, 8 * kMiB); }));
}

TEST_P(FlagSaverTest, RestoresEveryFlag) {
  const TempFolder folder;
  const std::map<std::string, std::string> changed = {
      {kFraction, "0.25"},
      {kLimit, "64"},
      {"pinned_memory_backend", "pageable"},
      {"fraction_of_cpu_memory_to_use", "0.75"},
      {"gpu_memory_limit_mb", "32"},
      {"fraction_of_gpu_memory_to_use", "0.5"},
      {"gpu_memory_backend", "malloc"},
      {"use_system_allocator", "true"},
      {"init_allocated_mem", "true"},
      {"collective_backend", "symmetric"},
      {"paddle_num_threads", "7"},
      {"memory_trace_file", folder.path() + "/trace"},
  };
  const CPUDeviceContext& context = DeviceContextPool::Instance().Get(CPUPlace());
  const int threads = context.num_threads();
  {
    const gflags::FlagSaver saver;
    for (const FlagInfo& flag : ListFlags()) {
      Set(flag.name, changed.at(flag.name));
      EXPECT_EQ(GetFlag(flag.name), changed.at(flag.name));
      EXPECT_EQ(SeenByGflags(flag.name), changed.at(flag.name));
    }
  }
  EXPECT_EQ(context.num_threads(), threads);
  for (const FlagInfo& flag : ListFlags()) EXPECT_EQ(GetFlag(flag.name), flag.default_value);
}

TEST_P(FlagSaverTest, RestoresTheFillOfBlocksThatAThreadCaches) {
  SetFlag("init_allocated_mem", "true");
  {
    const gflags::FlagSaver saver;
    Set("init_allocated_mem", "false");
    *static_cast<int*>(memory::Alloc(kCpu, sizeof(int)).ptr()) = 0;
  }
  EXPECT_EQ(*static_cast<int*>(memory::Alloc(kCpu, sizeof(int)).ptr()), -1);
}

TEST_P(FlagSaverTest, SaversNest) {
  {
    const gflags::FlagSaver outer;
    Set(kLimit, "8");
    {
      const gflags::FlagSaver inner;
      Set(kLimit, "16");
    }
    Set(kFraction, "0.25");
    EXPECT_EQ(memory::GetStats(kPinned).limit, 8 * kMiB);
    const gflags::FlagSaver last;
    Set(kLimit, "24");
  }
  EXPECT_EQ(GetFlag(kLimit), "0");
  EXPECT_EQ(GetFlag(kFraction), "0.5");
}

TEST_P(FlagSaverTest, RestoresAVariablesValue) {
  InFreshProcess([] {
    setenv("FLAGS_cuda_pinned_memory_limit_mb", "12", 1);
    {
      const gflags::FlagSaver saver;
      Set(kLimit, "8");
      EXPECT_EQ(memory::GetStats(kPinned).limit, 8 * kMiB);
    }
    EXPECT_EQ(memory::GetStats(kPinned).limit, 12 * kMiB);
  });
}

TEST_P(FlagSaverTest, ALimitBelowTheLiveBlocksIsReportedAndTheRestIsRestored) {
  InFreshProcess(
      [] {
        SetFlag(kLimit, "4");
        std::optional<memory::Allocation> block;
        {
          const gflags::FlagSaver saver;
          Set(kLimit, "16");
          Set("paddle_num_threads", "7");
          block = memory::Alloc(kPinned, 8 * kMiB);
        }
        EXPECT_EQ(GetFlag("paddle_num_threads"), "0");
        EXPECT_EQ(GetFlag(kLimit), "16");
        EXPECT_EQ(SeenByGflags(kLimit), "16");
      },
      "FlagSaver could not restore --cuda_pinned_memory_limit_mb");
}

TEST(Gflags, ABooleanOnTheCommandLineUndoesSetFlag) {
  SetFlag("init_allocated_mem", "on");
  SetFlag("use_system_allocator", "on");
  std::string program = "host";
  std::string option = "--noinit_allocated_mem";
  char* words[] = {program.data(), option.data()};
  char** argv = words;
  int argc = 2;
  gflags::ParseCommandLineFlags(&argc, &argv, /*remove_flags=*/false);
  EXPECT_EQ(GetFlag("init_allocated_mem"), "false");
  EXPECT_EQ(GetFlag("use_system_allocator"), "true");
}

TEST(Gflags, SeesAVariable) {
  setenv("FLAGS_paddle_num_threads", "3", 1);
  InFreshProcess([] { EXPECT_EQ(SeenByGflags("paddle_num_threads"), "3"); });
  unsetenv("FLAGS_paddle_num_threads");
}

TEST(Gflags, AFlagFileThatFailsChangesNothing) {
  EXPECT_FALSE(gflags::ReadFlagsFromString(
      "--cuda_pinned_memory_limit_mb=8\n--paddle_num_threads=many\n", "host", false));
  EXPECT_EQ(GetFlag(kLimit), "0");
}

}  // namespace
}  // namespace paddle_lite::test
