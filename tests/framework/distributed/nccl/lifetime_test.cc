// How a group's NCCL communicator begins and ends, when the ranks do not keep in step.
#include <chrono>
#include <optional>

#include "framework/distributed/local/interrupt.h"
#include "tests/cuda_sim/nccl/control.h"
#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

constexpr int kUnknownError = 999;

void OnTwoDevices(const std::function<void(const ProcessGroup&, const Tensor&)>& body) {
  SKIP_WITHOUT_SIMULATOR();
  OnRanks(Exactly(2), [&](const ProcessGroup& world) {
    const Tensor ones = FromVector({1.0F, 1.0F}, PlaceOfRank(PlaceKind::kCUDA, world));
    world.Barrier();
    body(world, ones);
  });
}

// By default its timeout is longer than the harness waits.
ProcessGroup NewGroup(const ProcessGroup& world, std::chrono::milliseconds timeout = 1h) {
  return world.Subgroup({0, 1}, {{timeout, CollectiveBackend::kNccl}});
}

// Rank 1's copy of the message need not name it.
testing::AssertionResult BlamesRankOne(const ProcessGroup& group, const Error& error) {
  const bool named = std::string_view(error.what()).find("ank 1") != std::string_view::npos;
  return testing::AssertionResult(named || group.rank() == 1) << error.what();
}

TEST(Nccl, WhicheverCudaCallFailsDuringTheSetUpItsRankIsNamed) {
  OnTwoDevices([](const ProcessGroup& world, const Tensor& ones) {
    int failures = 0;
    // Every call on a device starts with this one. A group that survives is set up again.
    for (int nth = 1;; ++nth) {
      const ProcessGroup group = NewGroup(world);
      if (group.rank() == 1) cuda_sim::FailNth("cudaGetDevice", nth, kUnknownError);
      try {
        group.AllReduce(ones, ReduceOp::kMax);
        ContextStream(ones.place()).Wait();
      } catch (const Error& error) {
        EXPECT_TRUE(BlamesRankOne(group, error));
        ++failures;
      }
      const Tensor fired = Full({1}, !cuda_sim::LastFault().empty(), DType::kInt32, kCpu);
      cuda_sim::ClearFaults();
      world.AllReduce(fired);
      if (fired.item<int>() == 0) break;
    }
    EXPECT_GT(failures, 3);
  });
}

TEST(Nccl, AFailureInsideItsOwnSetUpIsNamedAndARetryWorks) {
  OnTwoDevices([](const ProcessGroup& world, const Tensor& ones) {
    const ProcessGroup group = NewGroup(world);
    if (group.rank() == 1) cuda_sim::FailNth("cudaGetDeviceCount", 1, kUnknownError);
    EXPECT_TRUE(Throws(ErrorCode::kExternal, {group.rank() == 0 ? "ank 1" : "NCCL", "cuda error"},
                       [&] { group.AllReduce(ones); }));
    group.AllReduce(ones);
    EXPECT_EQ(ToVector<int>(ones), std::vector<int>(2, 2));
  });
}

// Rank 0's NCCL makes no progress, and its signal handler asks to stop.
void ExpectAnInterruptToEnd(const ProcessGroup& world, const std::function<void()>& call) {
  if (world.rank() == 0) {
    cuda_sim::HoldNccl(true);
    // Waiting for the other host asks too, so the first answers let the call get as far as NCCL.
    distributed::interrupt_check = [] {
      static int asked = 0;
      return ++asked > 3;
    };
  }
  EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"Rank 0", "interrupted"}, call));
  distributed::interrupt_check = nullptr;
  world.Barrier();
}

TEST(Nccl, AnInterruptEndsTheSetUp) {
  OnTwoDevices([](const ProcessGroup& world, const Tensor& ones) {
    const ProcessGroup group = NewGroup(world);
    ExpectAnInterruptToEnd(world, [&] { group.AllReduce(ones); });
  });
}

// NCCL connects the ranks for an algorithm when a call first needs it.
TEST(Nccl, AnInterruptEndsACallThatItHasYetToQueue) {
  OnTwoDevices([](const ProcessGroup& world, const Tensor& ones) {
    const ProcessGroup group = NewGroup(world);
    group.AllReduce(ones);
    ContextStream(ones.place()).Wait();
    world.Barrier();
    ExpectAnInterruptToEnd(world, [&] {
      group.AllReduce(ones);
      ToVector<int>(ones);
    });
  });
}

TEST(Nccl, ARankMayDropTheGroupLongBeforeAnother) {
  OnTwoDevices([](const ProcessGroup& world, const Tensor& ones) {
    std::optional<ProcessGroup> group = NewGroup(world);
    group->AllReduce(ones);
    EXPECT_EQ(ToVector<int>(ones), std::vector<int>(2, 2));
    if (world.rank() == 0) group.reset();
    world.Barrier();
  });
}

}  // namespace
}  // namespace paddle_lite::test
