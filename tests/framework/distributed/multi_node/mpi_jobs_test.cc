// Whole jobs under a real launcher: two_machines.sh runs the Mpi suites, and mpich_test.sh the
// rest.
#include <cstdlib>
#include <future>

#include "paddle_lite/mpi.h"
#include "tests/framework/distributed/suspension.h"
#include "tests/framework/training/states.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;
using enum ErrorCode;

TEST(MpiWorld, SubgroupsWithDifferentListsAreNamed) {
  OnRanks(Exactly(4), [](const ProcessGroup& world) {
    const auto named = [&](const std::vector<int>& list, std::string_view other) {
      const ProcessGroup parent = world.Subgroup({0, 1, 2, 3}, GroupOptions{.timeout = 20s});
      if (world.rank() == 0) {
        EXPECT_TRUE(Throws(kInvalidArgument, {"{0, 3}", other}, [&] { parent.Subgroup({0, 3}); }));
      } else if (world.rank() == 3) {
        EXPECT_TRUE(Throws(kInvalidArgument, {"{0, 3}", other}, [&] { parent.Subgroup(list); }));
      }
      world.Barrier();
    };
    named({0, 1, 3}, "{0, 1, 3}");
    named({3, 0}, "{3, 0}");
  });
}

TEST(MpiWorld, ASuspendedJobGoesOn) {
  OnRanks(Exactly(4), [](const ProcessGroup& world) {
    const ProcessGroup group = world.Subgroup({0, 1, 2, 3}, GroupOptions{.timeout = kShortTimeout});
    world.Barrier();
    // One machine is suspended in the call, and the other just before it.
    if (world.rank() >= 2) Suspend();
    auto call = std::async(std::launch::async, [&] { group.Barrier(); });
    if (world.rank() < 2) Suspend();
    EXPECT_NO_THROW(call.get());
  });
}

// Rank 1 calls `leave` with its groups alive, and then waits for the others in MPI_Finalize.
void ExpectAllToNameRankOne(const std::function<void()>& leave) {
  const ProcessGroup world = ProcessGroup::FromEnvironment({.timeout = 20s});
  std::vector<ProcessGroup> on_one_machine;
  for (int i = 0; i < 2 && world.rank() < 2; ++i) {
    on_one_machine.push_back(world.Subgroup({0, 1}, GroupOptions{20s, CollectiveBackend::kMpi}));
  }
  if (world.rank() == 1) return leave();
  if (world.rank() == 0) {
    EXPECT_TRUE(Throws(kUnavailable, {"Rank 1"}, [&] { on_one_machine[0].Barrier(); }));
    EXPECT_TRUE(Throws(kUnavailable, {"Rank 1"}, [&] { on_one_machine[1].Subgroup({1, 0}); }));
  }
  EXPECT_TRUE(Throws(kUnavailable, {"Rank 1"}, [&] { world.Barrier(); }));
}

TEST(MpiEarlyEnd, ARankThatReturnsOrExitsIsNamed) {
  ExpectAllToNameRankOne([] {});
  ExpectAllToNameRankOne([] { std::exit(0); });
}

TEST(ApplicationsMpiEarlyEnd, ARankThatFinalisesIsNamed) {
  MPI_Init(nullptr, nullptr);
  bool finalised = false;
  ExpectAllToNameRankOne([&] { finalised = MPI_Finalize() == MPI_SUCCESS; });
  if (!finalised) MPI_Finalize();
}

// Starts a save of 4 MiB times the rank, and calls `finalise`, after which it has to be in place.
void SaveAndFinalise(bool in_background, const std::function<void()>& finalise) {
  const ProcessGroup world = ProcessGroup::FromEnvironment({.timeout = 60s});
  const SharedFolder folder(world);
  const Tensor own = Counting({world.rank() * std::int64_t{kMiB}});
  const PendingSave save = SaveState(folder.state(), {{"w", own, {}, {}, true}}, {world});
  EXPECT_TRUE(in_background || save.IsDone());
  const Tensor ones = Full({}, 1, DType::kInt32, kCpu);
  world.AllReduce(ones);
  EXPECT_EQ(ones.item<int>(), 4);
  finalise();
  EXPECT_TRUE(save.IsDone());
  save.Wait();
  if (world.rank() == 0) {
    EXPECT_EQ(Stored(folder.state(), "w@rank3").size(), 3 * kMiB);
  }
}

TEST(ApplicationsMpiSave, FinalisingWaitsForIt) {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  SaveAndFinalise(/*in_background=*/true, MPI_Finalize);
}

TEST(ApplicationsMpiSaveOnOneThread, FinishesInTheCall) {
  MPI_Init(nullptr, nullptr);
  SaveAndFinalise(/*in_background=*/false, MPI_Finalize);
}

TEST(UnderMpich, TwoRanksSumTheirJobsNumber) {
  const char* text = std::getenv("PADDLE_LITE_TEST_ADDEND");
  ASSERT_NE(text, nullptr) << "mpich_test.sh runs this";
  const int addend = std::stoi(text);
  const Tensor tensor = Full({}, addend, DType::kInt32, kCpu);
  ProcessGroup::FromEnvironment({.timeout = 60s}).AllReduce(tensor);
  EXPECT_EQ(tensor.item<int>(), 2 * addend);
}

// Open MPI does not know MPICH's launcher, and makes a world of each process.
TEST(UnderMpich, OpenMpisWorldsOfOneAreRefused) {
  const auto refused = [](const std::function<void()>& make) {
    return Throws(kUnavailable, {"Hydra", "2 ranks", "rank 0 of 1"}, make);
  };
  EXPECT_TRUE(refused([] { ProcessGroup::FromEnvironment({.backend = CollectiveBackend::kMpi}); }));
  EXPECT_TRUE(refused([] { GroupFromMpi(MPI_COMM_WORLD); }));
  EXPECT_EQ(GroupFromMpi(MPI_COMM_SELF).size(), 1);
}

}  // namespace
}  // namespace paddle_lite::test
