// Whatever fails and whenever the process is killed, the path opens as one whole state.
#include <csignal>
#include <random>
#include <regex>
#include <thread>

#include "framework/distributed/internal.h"
#include "framework/io/internal.h"
#include "tests/framework/training/file_calls.h"
#include "tests/framework/training/states.h"

namespace paddle_lite::test {
namespace {

constexpr std::int64_t kQuarter = 100'000;
constexpr std::chrono::seconds kRanksTimeout(120);

// Every element and the metadata have the version. Each rank writes two files.
PendingSave SaveVersion(const std::string& path, int version,
                        const std::optional<ProcessGroup>& group = std::nullopt) {
  const int rank = group ? group->rank() : 0;
  const std::int64_t count = 2 * kQuarter / (group ? group->size() : 1);
  const Tensor part = Full({count}, version, DType::kInt32, kCpu);
  return SaveState(path,
                   {{"w", part, {4 * kQuarter}, {2 * rank * count}},
                    {"w", part, {4 * kQuarter}, {(2 * rank + 1) * count}}},
                   {group, {{"version", StrCat(version)}}});
}

int LoadVersion(const std::string& path) {
  const CheckpointReader reader(path);
  const int version = std::stoi(reader.metadata().at("version"));
  EXPECT_TRUE(IntsOf(reader.Read("w", kCpu)) == Ints(4 * kQuarter, version));
  return version;
}

int Setting(const char* name) { return std::stoi(std::getenv(name)); }
void Set(const char* name, std::int64_t value) { setenv(name, StrCat(value).c_str(), 1); }

// The parameter says whether the file system lacks an exchange of folders.
class StateFaults : public testing::TestWithParam<bool> {
 protected:
  void TearDown() override { SetFileFaults({}); }
  // It has to leave nothing else.
  void SaveCleanly(int version) const {
    SetFileFaults({.no_exchange = GetParam()});
    SaveVersion(path_, version).Wait();
    distributed::BackgroundWork::WaitForAll();  // Its last calls would count as the next save's.
    EXPECT_EQ(LoadVersion(path_), version);
    EXPECT_EQ(EntriesOf(folder_.path()), EntryNames{"state"});
  }
  // For a rank of RunRanks.
  std::string ParentsPath() const {
    std::filesystem::remove(folder_.path());
    return std::getenv("STATE_PATH");
  }

  const TempFolder folder_;
  const std::string path_ = folder_.path() + "/state";
};
INSTANTIATE_TEST_SUITE_P(, StateFaults, testing::Bool(), [](const auto& run) {
  return run.param ? "by_two_renames" : "by_exchange";
});

TEST_P(StateFaults, EachCallFailsInTurn) {
  std::set<std::string> fatal;
  for (const FileFaults& kind : {FileFaults{.error = EIO}, {.error = ENOSPC, .lasting = true}}) {
    for (int nth = 1;; ++nth) {
      SaveCleanly(1);
      SetFileFaults({nth, kind.error, kind.lasting, GetParam()});
      std::string failure;
      try {
        SaveVersion(path_, 2).Wait();
      } catch (const std::exception& error) {
        failure = error.what();
      }
      const std::string call = FailedFileCall();
      SetFileFaults({});
      const bool is_in_place = failure.empty() || failure.find("is in place") != std::string::npos;
      ASSERT_EQ(LoadVersion(path_), is_in_place ? 2 : 1) << call << " " << nth << ": " << failure;
      if (call.empty()) break;
      if (!failure.empty()) fatal.insert(call);
    }
  }
  for (const char* call : {"open", "mkdir", "pwrite", "fsync", "close", "renameat"}) {
    EXPECT_TRUE(fatal.contains(call)) << call;
  }
}

TEST_P(StateFaults, AKillBeforeEachCall) {
  IfRank([&](int) {
    const std::string path = ParentsPath();
    SetFileFaults({.nth = Setting("KILL_AT"), .no_exchange = GetParam()});
    SaveVersion(path, 2).Wait();
    SetFileFaults({});
  });
  setenv("STATE_PATH", path_.c_str(), 1);
  std::string versions;
  bool was_absent = false;
  for (int nth = 1;; ++nth) {
    SaveCleanly(1);
    Set("KILL_AT", nth);
    const std::string failures = RunRanks({.size = 1, .killed = 0}, kRanksTimeout).failures;
    versions += StrCat(LoadVersion(path_));
    if (!std::filesystem::exists(path_)) {
      was_absent = true;
      // A trainer makes its folder as it starts, and its first save may fail too.
      std::filesystem::create_directory(path_);
      EXPECT_EQ(LoadVersion(path_), 1);
      SetFileFaults({});
      const io::StagingFolder abandoned{io::StatePath(path_)};
      EXPECT_TRUE(std::filesystem::exists(path_ + "/" + kManifest));
    }
    if (failures.empty()) continue;
    ASSERT_NE(failures.find("was not killed"), std::string::npos) << failures;
    break;
  }
  EXPECT_TRUE(std::regex_match(versions, std::regex("1{30,}2{3,}"))) << versions;
  EXPECT_EQ(was_absent, GetParam());
}

TEST_P(StateFaults, AHundredKillsAtRandomMoments) {
  IfRank([&](int rank) {
    const std::string path = ParentsPath();
    SetFileFaults({.no_exchange = GetParam()});
    const ProcessGroup world = ProcessGroup::FromEnvironment();
    std::thread([rank] {
      std::this_thread::sleep_for(std::chrono::microseconds(Setting("DELAY")));
      if (rank == Setting("VICTIM")) raise(SIGKILL);
    }).detach();
    try {
      for (int version = Setting("VERSION") + 1;; ++version) SaveVersion(path, version, world);
    } catch (const Error&) {
      raise(SIGKILL);  // As a launcher does to the others.
    }
  });
  setenv("STATE_PATH", path_.c_str(), 1);
  // The moments are spread over three saves, however fast this disk is.
  SaveCleanly(0);
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < 3; ++i) SaveVersion(path_, 0).Wait();
  auto span = (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
  std::mt19937 random(3);
  int version = 0;
  int leftovers = 0;
  for (int kill = 0; kill < 100; ++kill) {
    const int ranks = 1 + kill % 2;
    Set("VERSION", version);
    Set("VICTIM", static_cast<int>(random() % ranks));
    Set("DELAY", static_cast<std::int64_t>(random() % (2 * span)));
    ASSERT_EQ(RunRanks({.size = ranks, .killed = World::kAll}, kRanksTimeout).failures, "");
    const int found = LoadVersion(path_);
    ASSERT_GE(found, std::exchange(version, found));
    // In a new process of an emulator, the first save is far slower than those that were timed.
    if (version == 0 && kill < 10) span += span / 2;
    if (EntriesOf(folder_.path()).size() > 1) ++leftovers;
  }
  EXPECT_GT(version, 0);
  EXPECT_GT(leftovers, 0);
  SaveCleanly(0);
}

// What a loss of power needs, which no kill shows.
TEST_P(StateFaults, FilesAndFoldersAreSyncedBeforeTheSwapAndItsFolderAfter) {
  SaveCleanly(1);
  SetFileFaults({.no_exchange = GetParam()});
  SaveVersion(path_, 2).Wait();
  std::string calls;
  const std::string made = FileCallsMade();
  for (const std::string_view call : Split(made, ' ')) {
    if (call == "pwrite" || call == "fsync" || call.starts_with("rename") || call == "unlinkat") {
      calls += call.front();
    }
  }
  EXPECT_EQ(calls, StrCat("r", "pfpfpf", "f", GetParam() ? "rr" : "r", "f", "ruuu"));
}

TEST(DirectWrites, LeaveThePageCacheAloneOrGiveWay) {
  const TempFolder folder;
  if (!HasDirectReads(folder)) GTEST_SKIP() << "this file system has no direct I/O";
  const std::string path = folder.path() + "/m";
  const Tensor tensor = Counting({9 * kMiB + 1});
  for (const bool refused : {false, true}) {
    SetFileFaults({.no_direct_writes = refused});
    SaveSafetensors(path, {{"w", tensor}});
    EXPECT_EQ(CachedShare(path) > 0.5, refused);
    EXPECT_TRUE(IntsOf(LoadSafetensors(path, kCpu).at("w")) == IntsOf(tensor));
  }
  SetFileFaults({});
}

}  // namespace
}  // namespace paddle_lite::test
