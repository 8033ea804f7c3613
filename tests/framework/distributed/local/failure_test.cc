// Ranks that die, leave or are late, and the harness's own verdicts.
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

class Failures : public testing::Test {
 protected:
  void SetUp() override { SKIP_ON_SIMULATOR(); }
};

// The group's timeout is a minute, so only noticing the death can give this error.
void ExpectNamed(const ProcessGroup& group, int dead) {
  const Tensor tensor = Zeros({1 << 18}, DType::kFloat32, kCpu);
  Clock::time_point last_success = Clock::now();
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable,
                     {"Rank " + std::to_string(dead) + " ended", "AllReduce"}, [&] {
                       for (;; last_success = Clock::now()) group.AllReduce(tensor);
                     }));
  EXPECT_LT(Clock::now() - last_success, 2s);
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"closed"}, [&] { group.Barrier(); }));
}

void DieInAnAllReduce(const ProcessGroup& group) {
  const Tensor tensor = Zeros({1 << 18}, DType::kFloat32, kCpu);
  group.AllReduce(tensor);
  const std::jthread killer([] {
    std::this_thread::sleep_for(10ms);
    kill(getpid(), SIGKILL);
  });
  for (;;) group.AllReduce(tensor);
}

TEST_F(Failures, AKilledRankIsNamed) {
  OnRanks({.size = 3, .killed = 0}, [](const ProcessGroup& group) {
    if (group.rank() == 0) {
      DieInAnAllReduce(group);
    } else {
      ExpectNamed(group, 0);
    }
  });
}

TEST_F(Failures, AlsoWhileAWorkerThatItForkedLivesOn) {
  OnRanks({.size = 3, .killed = 2}, [](const ProcessGroup& group) {
    if (group.rank() != 2) return ExpectNamed(group, 2);
    if (fork() == 0) {
      sleep(3);
      _exit(0);
    }
    DieInAnAllReduce(group);
  });
}

TEST_F(Failures, AForkedChildNeitherUsesNorClosesTheGroup) {
  OnProcesses(Exactly(2), [](int /*rank*/) {
    std::optional<ProcessGroup> group = ProcessGroup::FromEnvironment();
    const pid_t child = fork();
    if (child == 0) {
      const bool refused =
          Throws(ErrorCode::kPreconditionNotMet, {"forked"}, [&] { group->Barrier(); });
      group.reset();
      _exit(refused ? 0 : 1);
    }
    int status = -1;
    EXPECT_TRUE(waitpid(child, &status, 0) == child && status == 0);
    if (group->rank() == 0) std::this_thread::sleep_for(100ms);
    EXPECT_NO_THROW(group->Barrier());
  });
}

TEST_F(Failures, ARankThatDropsTheGroupIsNamed) {
  OnRanks(Exactly(2), [](const ProcessGroup& world) {
    if (world.rank() == 1) {
      world.Subgroup({0, 1});
    } else {
      const ProcessGroup pair = world.Subgroup({0, 1});
      EXPECT_TRUE(
          Throws(ErrorCode::kUnavailable, {"Rank 1 left", "Barrier"}, [&] { pair.Barrier(); }));
    }
    world.Barrier();
  });
}

TEST_F(Failures, SubgroupsNameRanksAsTheWorldDoesAndNoticeTheirEnd) {
  OnRanks(Exactly(3), [](const ProcessGroup& world) {
    if (world.rank() != 1) {
      const ProcessGroup pair = world.Subgroup({2, 0});
      if (world.rank() == 2) return;
      EXPECT_TRUE(
          Throws(ErrorCode::kUnavailable, {"Rank 2 ", "rank 0 was"}, [&] { pair.Barrier(); }));
    }
    // Once with the dead rank as the one that the other looks for, and once the other way round.
    const std::vector<int> ranks = world.rank() == 0 ? std::vector{0, 2} : std::vector{2, 1};
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"Rank 2 ended"}, [&] { world.Subgroup(ranks); }));
  });
}

TEST_F(Failures, RanksMustChooseOneBackend) {
  OnProcesses(Exactly(2), [](int rank) {
    const auto backend = rank == 0 ? CollectiveBackend::kAuto : CollectiveBackend::kNccl;
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"symmetric", "rank 1 chose nccl"},
                       [&] { ProcessGroup::FromEnvironment({.backend = backend}); }));
  });
}

TEST_F(Failures, ATimeoutNamesTheLateRankToAll) {
  OnRanks(Exactly(3), [](const ProcessGroup& world) {
    const ProcessGroup group =
        world.Subgroup({0, 1, 2}, GroupOptions{.timeout = kSanitized ? 2s : 500ms});
    const auto times_out = [&] {
      EXPECT_TRUE(Throws(ErrorCode::kExecutionTimeout, {"waiting for rank 1 in Broadcast"},
                         [&] { group.Broadcast(Zeros({1}, DType::kInt8, kCpu), 0); }));
    };
    if (world.rank() != 1) times_out();
    world.Barrier();
    if (world.rank() == 1) times_out();
  });
}

TEST_F(Failures, TheHarnessTellsSkipsCrashesFailuresAndHangsApart) {
  IfRank([](int rank) {
    if (rank == 1) GTEST_SKIP() << "no reason at all";
    if (rank == 2) kill(getpid(), SIGKILL);
    if (rank == 3) ADD_FAILURE() << "planted";
    if (rank == 4) pause();
  });
  EXPECT_EQ(RunRanks(Exactly(1), 60s).skipped, "");
  const RanksResult skipped = RunRanks(Exactly(2), 60s);
  EXPECT_EQ(skipped.failures, "");
  EXPECT_NE(skipped.skipped.find("no reason at all"), std::string::npos);
  const std::string failures = RunRanks(Exactly(4), 60s).failures;
  for (const char* words : {"rank 2 crashed with signal 9", "rank 3 failed", "planted"}) {
    EXPECT_NE(failures.find(words), std::string::npos) << failures;
  }
  EXPECT_NE(RunRanks(Exactly(5), 50ms).failures.find("rank 4 hung"), std::string::npos);
}

}  // namespace
}  // namespace paddle_lite::test
