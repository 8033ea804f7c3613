// SaveState on several ranks.
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "tests/framework/training/states.h"

namespace paddle_lite::test {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

class StateOnRanks : public testing::TestWithParam<PlaceKind> {
 protected:
  void SetUp() override {
    if (GetParam() == PlaceKind::kCUDA) {
      SKIP_WITHOUT(kGpu0);
    }
  }
  using Body = std::function<void(const ProcessGroup&, Place, const SharedFolder&)>;
  static void On(int ranks, const Body& body) {
    OnRanks(Exactly(ranks), [&](const ProcessGroup& world) {
      body(world, PlaceOfRank(GetParam(), world), SharedFolder(world));
    });
  }
};
INSTANTIATE_TEST_SUITE_P(, StateOnRanks, testing::Values(PlaceKind::kCPU, PlaceKind::kCUDA),
                         [](const auto& run) {
                           return run.param == PlaceKind::kCPU ? "cpu" : "cuda";
                         });

TEST_P(StateOnRanks, UnevenPartsMakeWholeTensors) {
  On(3, [](const ProcessGroup& world, Place place, const SharedFolder& folder) {
    const int rank = world.rank();
    const std::int64_t cuts[] = {0, 4, 5, 5};  // The last rank's is empty.
    const Tensor whole = Counting({6, 5}, 0, place);
    std::vector<StatePart> parts = {
        {"columns", whole.Slice(cuts[rank], cuts[rank + 1], 1), {6, 5}, {0, cuts[rank]}},
        {"striped", whole.Slice(rank, rank + 1), {6, 5}, {rank, 0}},
        {"striped", whole.Slice(rank + 3, rank + 4), {6, 5}, {rank + 3, 0}},
        {.name = "random", .tensor = Counting({rank + 1}, rank, place), .per_rank = true}};
    if (rank == 2) parts.push_back({"last_stage", whole});
    const PendingSave save = SaveState(
        folder.state(), parts, {world, {{"step", "7"}, {"position", std::to_string(rank)}}});
    whole.Fill(-1);
    save.Wait();
    const CheckpointReader reader(folder.state());
    for (const char* name : {"columns", "striped", "last_stage"}) {
      EXPECT_EQ(IntsOf(reader.Read(name, place)), IntsOf(Counting({6, 5}))) << name;
    }
    EXPECT_EQ(IntsOf(reader.Read("random@rank2", place)), (Ints{2, 3, 4}));
    EXPECT_TRUE(Throws(kNotFound, {"each rank", "'random@rank0'"}, [&] { reader.dims("random"); }));
    EXPECT_EQ(reader.metadata(), (std::map<std::string, std::string>{{"step", "7"},
                                                                     {"position@rank0", "0"},
                                                                     {"position@rank1", "1"},
                                                                     {"position@rank2", "2"}}));
  });
}

TEST_P(StateOnRanks, ReplicasAreWrittenOnceAndSpread) {
  On(3, [](const ProcessGroup& world, Place place, const SharedFolder& folder) {
    constexpr std::int64_t kCount = 50'000;
    std::vector<StatePart> parts(11);
    for (int i = 0; i < 11; ++i) parts[i] = {StrCat(i), Counting({kCount}, i, place)};
    if (world.rank() == 0) parts.push_back({"own", Counting({4 * kCount}, 0, place)});
    for (const bool compare : {false, true}) {
      SaveState(folder.state(), parts, {.group = world, .compare_replicas = compare}).Wait();
      EXPECT_EQ(EntriesOf(folder.state()).size(), 4);
      for (const auto& file : fs::directory_iterator(folder.state())) {
        if (file.path().filename() == kManifest) continue;
        EXPECT_EQ(file.file_size() / (kCount * sizeof(std::int32_t)), 5) << file.path();
      }
      EXPECT_EQ(Stored(folder.state(), "10"), IntsOf(Counting({kCount}, 10)));
      world.Barrier();
    }
  });
}

TEST_P(StateOnRanks, ReplicasThatDifferAreStoredForEachRankIfCompared) {
  On(3, [](const ProcessGroup& world, Place place, const SharedFolder& folder) {
    const int rank = world.rank();
    const Tensor drifted = Counting({1100, 1000}, 0, place);
    if (rank == 2) drifted.Slice(1099, 1100).Slice(999, 1000, 1).Fill(-5);
    // Equal values, whatever their strides and place.
    const Tensor same = rank == 0 ? Counting({1100, 1000}).Transpose(0, 1).Clone().Transpose(0, 1)
                                  : Counting({1100, 1000}, 0, place);
    if (rank == 1) {  // It has no room for a snapshot.
      memory::Release(kPinned);
      memory::SetLimit(kPinned, 0);
    }
    const PendingSave save =
        SaveState(folder.state(),
                  {{"drifted", drifted}, {"same", same}, {"sized", Counting({rank}, 0, place)}},
                  {.group = world, .compare_replicas = true});
    drifted.Fill(0);
    save.Wait();
    EXPECT_EQ(CheckpointReader(folder.state()).names(),
              (std::vector<std::string>{"drifted@rank0", "drifted@rank1", "drifted@rank2", "same",
                                        "sized@rank0", "sized@rank1", "sized@rank2"}));
    EXPECT_EQ(Stored(folder.state(), "drifted@rank1").back(), 1'099'999);
    EXPECT_EQ(Stored(folder.state(), "drifted@rank2").back(), -5);
  });
}

TEST(StateRanks, EachCopyOfAShardedTensorStaysWholeIfTheyDiffer) {
  OnRanks(Exactly(4), [](const ProcessGroup& world) {
    const SharedFolder folder(world);
    // Ranks 0 and 2 have one copy between them, and ranks 1 and 3 another.
    const std::int32_t first = world.rank() / 2 * 2;
    const Tensor half = Counting({2}, first + world.rank() % 2 * 10);
    const SaveStateOptions options = {.group = world, .compare_replicas = true};
    SaveState(folder.state(), {{"w", half, {4}, {first}}}, options).Wait();
    const CheckpointReader reader(folder.state());
    EXPECT_EQ(reader.names(), (std::vector<std::string>{"w@rank0", "w@rank1"}));
    EXPECT_EQ(Stored(folder.state(), "w@rank0"), (Ints{0, 1, 2, 3}));
    EXPECT_EQ(Stored(folder.state(), "w@rank1"), (Ints{10, 11, 12, 13}));
    EXPECT_EQ(reader.metadata().at("w@copies"), "[0, 1, 0, 1]");

    SaveStateOptions colliding = options;
    colliding.metadata["w@copies"] = "mine";
    EXPECT_TRUE(Throws(kInvalidArgument, {"'w@copies'"}, [&] {
      SaveState(folder.state(), {{"w", half, {4}, {first}}}, colliding).Wait();
    }));

    const StatePart uneven = {"w", Counting({2}, world.rank()), {4}, {world.rank() == 0 ? 0 : 2}};
    EXPECT_TRUE(Throws(kInvalidArgument, {"'w'", "whole copies"},
                       [&] { SaveState(folder.state(), {uneven}, options).Wait(); }));
  });
}

TEST_P(StateOnRanks, TheJobsOwnCollectivesGoOnMeanwhile) {
  On(2, [](const ProcessGroup& world, Place place, const SharedFolder& folder) {
    const Tensor half = Counting({2 * kMiB}, 0, place);
    const Tensor running = Empty({}, DType::kInt32, kCpu);
    for (int save_number = 0; save_number < 3; ++save_number) {
      const PendingSave save = SaveState(
          folder.state(), {{"w", half, {4 * kMiB}, {world.rank() * half.numel()}}}, {world});
      do {
        running.Fill(save.IsDone() ? 0 : 1);
        world.AllReduce(running);
      } while (running.item<int>() > 0);
      if (world.rank() == 1) save.Wait();  // The ranks need not all wait.
    }
    EXPECT_EQ(Stored(folder.state(), "w").size(), 4 * kMiB);
  });
}

TEST(StateRanks, WhatDoesNotFitTogetherIsRefusedOnEveryRank) {
  OnRanks(Exactly(3), [](const ProcessGroup& world) {
    const SharedFolder folder(world);
    const TempFolder unshared;
    const int rank = world.rank();
    const Tensor two = Counting({2});
    const auto refused = [&](std::initializer_list<std::string_view> words, const StatePart& part) {
      return Throws(kInvalidArgument, words, [&] { SaveState(folder.state(), {part}, {world}); });
    };
    EXPECT_TRUE(refused({"gap", "[6]"}, {"w", two, {7}, {2 * rank}}));
    EXPECT_TRUE(refused({"overlap", "rank 0's", "rank 1's"}, {"w", two, {4}, {rank}}));
    EXPECT_TRUE(refused({"[6] on rank 0", "[8] on rank 2"}, {"w", two, {rank == 2 ? 8 : 6}, {0}}));
    EXPECT_TRUE(refused({"int32", "int64"}, {"w", rank == 1 ? two.To(DType::kInt64) : two}));
    EXPECT_TRUE(refused({"per_rank"}, {.name = "w", .tensor = two, .per_rank = rank == 1}));
    EXPECT_TRUE(refused({"no name"}, {rank == 2 ? "" : "w", two}));
    EXPECT_TRUE(Throws(kInvalidArgument, {"compare_replicas"}, [&] {
      SaveState(folder.state(), {}, {.group = world, .compare_replicas = rank == 0});
    }));
    EXPECT_TRUE(Throws(kNotFound, {"rank 2 cannot see", "share"}, [&] {
      SaveState(rank == 2 ? unshared.path() + "/state" : folder.state(), {{"w", two}}, {world});
    }));
    world.Barrier();
    EXPECT_EQ(EntriesOf(folder.path()), EntryNames{});
    EXPECT_EQ(EntriesOf(unshared.path()), EntryNames{});
    world.Barrier();
    SaveState(folder.state(), {{"w", two}}, {world}).Wait();
  });
}

TEST(StateRanks, OneRanksFailureReachesAll) {
  OnRanks(Exactly(3), [](const ProcessGroup& world) {
    const SharedFolder folder(world);
    const auto save = [&](std::int64_t count) {
      return SaveState(folder.state(), {{"w", Counting({count}), {}, {}, true}}, {world});
    };
    save(1).Wait();
    const rlimit small = {16 * kMiB, RLIM_INFINITY};
    if (world.rank() == 2) setrlimit(RLIMIT_FSIZE, &small);
    constexpr std::int64_t kTooMany = 4 * kMiB;
    EXPECT_TRUE(
        Throws(kResourceExhausted, {"shard-00003", "ulimit"}, [&] { save(kTooMany).Wait(); }));
    EXPECT_EQ(Stored(folder.state(), "w@rank0").size(), 1);

    save(kTooMany);
    EXPECT_TRUE(Throws(kResourceExhausted, {"previous save", "shard-00003"}, [&] { save(2); }));
    // It is enough that one rank has heard.
    const PendingSave failing = save(kTooMany);
    if (world.rank() == 1) {
      EXPECT_THROW(failing.Wait(), Error);
    }
    save(3).Wait();
    EXPECT_EQ(Stored(folder.state(), "w@rank2").size(), 3);
    EXPECT_EQ(EntriesOf(folder.path()), EntryNames{"state"});
  });
}

TEST(StateRanks, ARankThatDiesInTheBackgroundIsNamed) {
  SKIP_WITHOUT_SIMULATOR();
  OnRanks({.size = 2, .killed = 1}, [](const ProcessGroup& world) {
    const SharedFolder folder(world);
    const Tensor half = Counting({2}, 0, kGpu0);
    const std::vector<StatePart> parts = {{"w", half, {4}, {2 * world.rank()}}};
    SaveState(folder.state(), parts, {world}).Wait();
    std::optional<Stalled> stalled;
    if (world.rank() == 1) stalled.emplace(ContextStream(kGpu0));
    half.Fill(9);
    const PendingSave save = SaveState(folder.state(), parts, {world});
    if (world.rank() == 1) raise(SIGKILL);
    EXPECT_TRUE(Throws(kUnavailable, {"Rank 1 ended"}, [&] { save.Wait(); }));
    EXPECT_EQ(Stored(folder.state(), "w"), (Ints{0, 1, 0, 1}));
    EXPECT_EQ(EntriesOf(folder.path()), EntryNames{"state"});
  });
}

TEST(StateRanks, RanksThatExitAtOnceFinishTheSave) {
  IfRank([](int rank) {
    SaveState(std::getenv("STATE_PATH"),
              {{"w", Counting({rank == 1 ? 8 * std::int64_t{kMiB} : 1}), {}, {}, true}},
              {ProcessGroup::FromEnvironment()});
  });
  const TempFolder folder;
  setenv("STATE_PATH", (folder.path() + "/state").c_str(), 1);
  EXPECT_EQ(RunRanks(Exactly(3), std::chrono::seconds(120)).failures, "");
  EXPECT_EQ(Stored(folder.path() + "/state", "w@rank1").size(), 8 * kMiB);
}

}  // namespace
}  // namespace paddle_lite::test
