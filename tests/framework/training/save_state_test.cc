// SaveState in one process: the snapshot, the folder, and failures that nobody waits for.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <thread>

#include "tests/framework/training/states.h"
#include "tests/support/qemu.h"

namespace paddle_lite::test {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

constexpr std::int64_t kLarge = 9 * kMiB + 5;  // Elements, for a file that is written directly.

class InAFolder {
 protected:
  void Save(std::int32_t first) const { SaveState(path_, {{"w", Counting({4}, first)}}).Wait(); }

  const TempFolder folder_;
  const fs::path root_ = folder_.path();
  const std::string path_ = root_ / "state";
};

class StateFrom : public OnEachPlace, public InAFolder {};
INSTANTIATE_ON_EACH_PLACE(StateFrom);

Place SnapshotPlace(Place place) { return is_gpu_place(place) ? kPinned : kCpu; }

TEST_P(StateFrom, HoldsTheValuesAtTheCall) {
  const Tensor large = Counting({kLarge}, 0, GetParam());
  const Tensor matrix = Counting({2, 3}, 0, GetParam());
  const PendingSave save = SaveState(path_,
                                     {{"large", large},
                                      {"turned", matrix.Transpose(0, 1)},
                                      {"none", Empty({0, 3}, DType::kBFloat16, GetParam())},
                                      {"step", Full({}, 7, DType::kInt64, GetParam())}},
                                     {.metadata = {{"epoch", "3 \"é\""}}, .keep_snapshot = false});
  large.Fill(-1);
  matrix.Fill(-1);
  save.Wait();
  EXPECT_TRUE(save.IsDone());
  const CheckpointReader reader(path_);
  const auto state = reader.ReadAll(GetParam());
  EXPECT_TRUE(IntsOf(state.at("large")) == IntsOf(Counting({kLarge})));
  EXPECT_EQ(IntsOf(state.at("turned")), (Ints{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(state.at("none").dims(), (Shape{0, 3}));
  EXPECT_EQ(state.at("step").item<int>(), 7);
  EXPECT_EQ(reader.metadata(), (std::map<std::string, std::string>{{"epoch", "3 \"é\""}}));
  EXPECT_EQ(EntriesOf(root_), EntryNames{"state"});
  EXPECT_EQ(EntriesOf(path_), (EntryNames{kManifest, kFirstShard}));
}

TEST_P(StateFrom, TheSnapshotCountsAndIsReused) {
  const Place pool = SnapshotPlace(GetParam());
  const Tensor tensor = Counting({kMiB}, 0, GetParam());
  const std::size_t before = memory::Used(pool);
  // Tied names take its room once.
  SaveState(path_, {{"a", tensor}, {"b", tensor}}).Wait();
  EXPECT_EQ(memory::Used(pool) - before, tensor.nbytes());
  memory::ResetPeaks(pool);
  SaveState(path_, {{"a", tensor}}, {.keep_snapshot = false}).Wait();
  EXPECT_LT(memory::GetStats(pool).peak_allocated - before, 2 * tensor.nbytes());
  EXPECT_EQ(memory::Used(pool), before);
  const PendingSave last = SaveState(path_, {{"a", tensor}});
  ReleaseSnapshot();
  EXPECT_TRUE(last.IsDone());
  EXPECT_EQ(memory::Used(pool), before);
}

TEST_P(StateFrom, WithoutRoomForASnapshotItWritesThrough) {
  const Tensor tensor = Counting({3001, 1001}, 0, GetParam());
  const Ints expected = IntsOf(tensor.Transpose(0, 1));
  const Place pool = SnapshotPlace(GetParam());
  memory::Release(pool);
  const memory::Stats before = memory::GetStats(pool);
  for (const std::size_t room : {std::size_t{0}, 6 * kMiB}) {
    memory::SetLimit(pool, before.reserved + room);
    const Tensor copy = is_gpu_place(GetParam()) ? tensor.Clone() : Tensor();
    Ints own = IntsOf(tensor);
    const Tensor changing =
        copy.IsInitialized() ? copy : Wrap(own.data(), tensor.dims(), DType::kInt32, kCpu);
    const PendingSave save = SaveState(path_, {{"w", changing.Transpose(0, 1)}});
    changing.Fill(-1);
    save.Wait();
    EXPECT_LE(memory::Used(pool), before.allocated);
    memory::SetLimit(pool, before.limit);
    EXPECT_TRUE(Stored(path_, "w") == expected);
  }
}

class SaveStateTest : public testing::Test, public InAFolder {};

TEST_F(SaveStateTest, TheHostDoesNotWaitForADevice) {
  SKIP_WITHOUT_SIMULATOR();
  const Stream stream(kGpu0);
  const Tensor tensor = Zeros({1000}, DType::kInt32, kGpu0);
  SaveState(path_, {{"w", tensor}}).Wait();
  const Stalled stalled(stream);
  tensor.Fill(5, stream);
  const PendingSave save = SaveState(path_, {{"w", tensor}}, {.keep_snapshot = false});
  tensor.Fill(6);
  EXPECT_FALSE(save.IsDone());
  stalled.Resume();
  save.Wait();
  EXPECT_EQ(Stored(path_, "w"), Ints(1000, 5));
  EXPECT_EQ(IntsOf(tensor), Ints(1000, 6));
}

TEST_F(SaveStateTest, TiedNamesAreEachWrittenAndLoadAsOne) {
  const Tensor tensor = Counting({2, 2});
  SaveState(path_, {{"embed", tensor},
                    {"head", tensor},
                    {"equal", tensor.Clone()},
                    {"turned", tensor.Transpose(0, 1)}})
      .Wait();
  const auto plain = LoadSafetensors(path_ + "/" + kFirstShard, kCpu);
  EXPECT_EQ(IntsOf(plain.at("embed")), IntsOf(tensor));
  EXPECT_EQ(IntsOf(plain.at("head")), IntsOf(tensor));
  const auto state = LoadCheckpoint(path_, kCpu);
  EXPECT_EQ(state.at("head").data<void>(), state.at("embed").data<void>());
  EXPECT_NE(state.at("equal").data<void>(), state.at("embed").data<void>());
  EXPECT_NE(state.at("turned").data<void>(), state.at("embed").data<void>());
}

TEST_F(SaveStateTest, RefusesBadPartsAndKeepsTheOldState) {
  Save(10);
  const Tensor row = Counting({1, 3});
  const auto saving = [&](const std::vector<StatePart>& parts) {
    return [=, this] { SaveState(path_, parts); };
  };
  EXPECT_TRUE(Throws(kInvalidArgument, {path_, "'w'", "gap", "[1, 0]"},
                     saving({{"w", row, {3, 3}, {0, 0}}, {"w", row, {3, 3}, {2, 0}}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"'w'", "overlap", "[1, 3] at [1, 0]"},
                     saving({{"w", Counting({2, 3})}, {"w", row, {2, 3}, {1, 0}}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"'w'", "twice"}, saving({{"w", row}, {"w", row}})));
  EXPECT_TRUE(Throws(kOutOfRange, {"'w'", "no box"}, saving({{"w", row, {2, 3}, {2, 0}}})));
  EXPECT_TRUE(Throws(kOutOfRange, {"'w'", "no box"}, saving({{"w", row, {2, 3}, {-1, 0}}})));
  EXPECT_TRUE(Throws(kOutOfRange, {"'w'", "no box"}, saving({{"w", row, {2, 3}}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"'w'", "dims"}, saving({{"w", row, {}, {0, 0}}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"per_rank"}, saving({{"w", row, {1, 3}, {0, 0}, true}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"'w@rank0'", "Rename"},
                     saving({{"w", row, {}, {}, true}, {"w@rank0", row}})));
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"'w'", "no memory"}, saving({{"w", Tensor()}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"no name"}, saving({{"", row}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"UTF-8"}, saving({{"\xff", row}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"reserves"}, saving({{"__metadata__", row}})));
  EXPECT_TRUE(Throws(kUnimplemented, {"'w'", "complex"},
                     saving({{"w", Empty({1}, DType::kComplex128, kCpu)}})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"not a path"}, [] { SaveState("", {}); }));
  EXPECT_EQ(Stored(path_, "w"), (Ints{10, 11, 12, 13}));
  EXPECT_EQ(EntriesOf(root_), EntryNames{"state"});
}

TEST_F(SaveStateTest, NeverReplacesAFolderThatHoldsAnythingElse) {
  const auto refuses = [&](std::string_view word) {
    return Throws(kInvalidArgument, {path_, word}, [&] { Save(0); });
  };
  folder_.Write("state", "a file");
  EXPECT_TRUE(refuses("is a file"));
  fs::remove(path_);
  // As PyTorch's writer leaves it.
  folder_.Write(StrCat("state/", kFirstShard), "theirs");
  EXPECT_TRUE(refuses(kFirstShard));
  fs::remove(fs::path(path_) / kFirstShard);
  Save(10);
  folder_.Write("state/.notes", "mine");
  EXPECT_TRUE(refuses("'.notes'"));
  EXPECT_EQ(ReadFile(path_ + "/.notes"), "mine");
  EXPECT_EQ(Stored(path_, "w").front(), 10);
  EXPECT_EQ(EntriesOf(root_), EntryNames{"state"});
}

TEST_F(SaveStateTest, AFileThatAppearsDuringTheSaveIsSpared) {
  SKIP_WITHOUT_SIMULATOR();
  Save(10);
  const Tensor tensor = Counting({4}, 0, kGpu0);
  const Stalled stalled(ContextStream(kGpu0));
  tensor.Fill(1);
  const PendingSave save = SaveState(path_, {{"w", tensor}});
  folder_.Write("state/config.json", "mine");
  stalled.Resume();
  EXPECT_TRUE(
      Throws(kInvalidArgument, {"config.json", "kept as", "state.saved-"}, [&] { save.Wait(); }));
  EXPECT_EQ(Stored(root_ / *EntriesOf(root_).rbegin(), "w"), Ints(4, 1));
  EXPECT_EQ(ReadFile(path_ + "/config.json"), "mine");
  EXPECT_EQ(Stored(path_, "w").front(), 10);
}

TEST_F(SaveStateTest, TakesPathsAsUsersWriteThem) {
  fs::create_directory_symlink("elsewhere/real", root_ / "link");
  for (const char* path : {"new/parents/state", "state/", "state/.", "new/../state", "link"}) {
    for (const std::int32_t first : {1, 2}) {
      SaveState(root_ / path, {{"w", Counting({1}, first)}}).Wait();
      EXPECT_EQ(Stored(root_ / path, "w"), Ints{first}) << path;
    }
  }
  EXPECT_TRUE(fs::is_symlink(root_ / "link"));
  EXPECT_EQ(EntriesOf(root_ / "elsewhere"), EntryNames{"real"});
  EXPECT_EQ(Stored(root_ / "state" / kManifest, "w"), Ints{2});

  const fs::path before = fs::current_path();
  fs::current_path(path_);
  EXPECT_TRUE(Throws(kInvalidArgument, {"working directory"}, [] { SaveState(".", {}); }));
  const PendingSave save = SaveState("../relative", {{"w", Counting({kMiB})}});
  fs::current_path(before);
  save.Wait();
  EXPECT_EQ(Stored(root_ / "relative", "w").size(), kMiB);
}

TEST_F(SaveStateTest, KeepsTheOldStatesAccess) {
  Save(0);
  const fs::path shard = fs::path(path_) / kFirstShard;
  fs::permissions(path_, fs::perms{02750});
  fs::permissions(shard, fs::perms{0640});
  Save(1);
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms{02750});
  EXPECT_EQ(fs::status(shard).permissions(), fs::perms{0640});
}

TEST_F(SaveStateTest, ClearsWhatKilledSavesLeftButNoLiveOne) {
  const auto leave = [&](const std::string& folder, const std::string& file) {
    folder_.Write(folder + "/" + file, "left");
    return folder;
  };
  leave(".state.paddle_lite-saving-1", kFirstShard);
  leave(".step-7.paddle_lite-saving-2", kFirstShard);
  const std::string live = leave(".other.paddle_lite-saving-3", kFirstShard);
  const std::string similar = leave(".state.paddle_lite-saving-notes", kFirstShard);
  const Descriptor in_use(open((root_ / live).c_str(), O_RDONLY));
  ASSERT_EQ(flock(in_use.get(), LOCK_EX), 0);
  Save(0);
  EXPECT_EQ(EntriesOf(root_), (EntryNames{"state", live, similar}));
}

TEST_F(SaveStateTest, AFailureThatNobodyWaitedForIsLoggedAndThrownOnce) {
  InFreshProcess(
      [&] {
        Save(10);
        rlimit limit = {};
        getrlimit(RLIMIT_FSIZE, &limit);
        const rlimit small = {64 * kKiB, limit.rlim_max};
        setrlimit(RLIMIT_FSIZE, &small);
        const std::vector<StatePart> large = {{"w", Counting({kMiB})}};
        SaveState(path_, large);
        EXPECT_TRUE(Throws(kResourceExhausted, {"previous save", "ulimit -f"}, [&] { Save(20); }));
        EXPECT_EQ(Stored(path_, "w").front(), 10);
        const PendingSave heard = SaveState(path_, large);
        for (int i = 0; i < 2; ++i) {
          EXPECT_TRUE(Throws(kResourceExhausted, {kFirstShard}, [&] { heard.Wait(); }));
        }
        EXPECT_EQ(EntriesOf(root_), EntryNames{"state"});
        Save(20);
        EXPECT_EQ(Stored(path_, "w").front(), 20);
        fs::remove_all(root_);
      },
      "failed in the background.*ulimit -f");
}

TEST_F(SaveStateTest, AnOrdinaryExitFinishesTheSave) {
  const Place place = Exists(kGpu0) ? kGpu0 : kCpu;
  IfRank([&](int) {
    fs::remove_all(root_);
    SaveState(std::getenv("STATE_PATH"), {{"w", Counting({kLarge}, 3, place)}});
  });
  setenv("STATE_PATH", path_.c_str(), 1);
  EXPECT_EQ(RunRanks(Exactly(1), std::chrono::seconds(120)).failures, "");
  EXPECT_EQ(Stored(path_, "w").back(), kLarge + 2);
  EXPECT_EQ(EntriesOf(root_), EntryNames{"state"});
}

TEST_F(SaveStateTest, AForkedChildNeitherWaitsForNorDisturbsTheSave) {
  SKIP_ON_SIMULATOR();
  SKIP_UNDER_QEMU("can leave a lock of its own held in the child of a busy process");
  if (kSanitized) GTEST_SKIP() << "too slow with shadow memory";
  const PendingSave save = SaveState(path_, {{"w", Counting({kLarge})}});
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    const bool refuses = Throws(kPreconditionNotMet, {"forked"}, [&] { save.Wait(); });
    SaveState(root_ / "child", {{"w", Counting({1}, 9)}});
    std::exit(refuses ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  save.Wait();
  EXPECT_EQ(Stored(path_, "w").size(), kLarge);
  EXPECT_EQ(Stored(root_ / "child", "w"), Ints{9});
}

TEST_F(SaveStateTest, AReaderSeesOneWholeVersionWhileSavesGoOn) {
  const auto save = [&](std::int32_t version) {
    const Tensor half = Full({70'000}, version, DType::kInt32, kCpu);
    // Two parts of one name make two files.
    return SaveState(path_, {{"w", half, {140'000}, {0}}, {"w", half, {140'000}, {70'000}}});
  };
  save(0).Wait();
  std::atomic<bool> done = false;
  std::thread saver([&] {
    for (std::int32_t version = 1; version <= 40; ++version) {
      save(version).Wait();
      std::this_thread::sleep_for(std::chrono::milliseconds(version % 4 * 15));
    }
    done = true;
  });
  while (!done) {
    Ints values;
    EXPECT_NO_THROW(values = Stored(path_, "w"));
    EXPECT_TRUE(!values.empty() && values == Ints(140'000, values.front()));
  }
  saver.join();
}

}  // namespace
}  // namespace paddle_lite::test
