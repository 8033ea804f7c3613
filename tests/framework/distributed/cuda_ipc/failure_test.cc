// Kernels that wait for a rank which does not come.
#include <chrono>
#include <csignal>
#include <optional>

#include "tests/framework/distributed/cuda_ipc/on_devices.h"
#include "tests/support/simulator_option.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;

// The group's timeout is far longer than the harness's, so only noticing the death ends these.
TEST(IpcFailure, AKilledRankIsNamedByTheNextWaitOnce) {
  const auto body = [](const ProcessGroup& group, Place place) {
    const Tensor own = Symmetric(group, place, 4, 1);
    const SymmetricMemory peers = Rendezvous(own, group);
    if (group.rank() != 2) peers.Barrier({.channel = 5});
    group.Barrier();
    if (group.rank() == 2) std::raise(SIGKILL);
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"rank 2", "Barrier on channel 5"},
                       [&] { ContextStream(place).Wait(); }));
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"rank 2"}, [&] { group.Barrier(); }));
    EXPECT_EQ(ToVector<float>(Full({1}, 3, DType::kFloat32, place)), std::vector<float>{3});
  };
  OnDevices(3, body, /*killed=*/2);
}

TEST(IpcFailure, ARankKilledInAnAllReduceFailsTheRead) {
  SKIP_WITHOUT_SIMULATOR();
  const auto body = [](const ProcessGroup& group, Place place) {
    const Tensor tensor = Full({4}, 1, DType::kFloat32, place);
    group.AllReduce(tensor);
    ContextStream(place).Wait();
    std::optional<Stalled> stalled;
    if (group.rank() == 1) stalled.emplace(ContextStream(place));
    group.AllReduce(tensor);
    if (group.rank() == 1) std::raise(SIGKILL);
    EXPECT_TRUE(
        Throws(ErrorCode::kUnavailable, {"rank 1", "AllReduce"}, [&] { ToVector<float>(tensor); }));
  };
  OnDevices(2, body, /*killed=*/1);
}

TEST(IpcFailure, ATimeoutFailsEveryRankAndSignalsNothingAfterIt) {
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const Tensor own = Symmetric(group, place, 4, 1);
    const SymmetricMemory peers = Rendezvous(own, group);
    if (group.rank() == 1) peers.WaitSignal(0);
    group.Barrier();
    EXPECT_TRUE(
        Throws(ErrorCode::kExecutionTimeout, {"rank 0", "100 ms", "rank 1", "channel 3"}, [&] {
          if (group.rank() == 0) {
            peers.WaitSignal(1, {.channel = 3, .timeout = 100ms});
            peers.PutSignal(1);
          }
          ContextStream(place).Wait();
        }));
    EXPECT_TRUE(Throws(ErrorCode::kExecutionTimeout, {"channel 3"}, [&] { peers.Barrier(); }));
  });
}

TEST(IpcFailure, AFailureOutlivesItsGroup) {
  OnDevices(2, [](const ProcessGroup& world, Place place) {
    {
      const ProcessGroup group = world.Subgroup({0, 1});
      const SymmetricMemory peers = Rendezvous(Symmetric(group, place, 4, 1), group);
      group.Barrier();
      if (group.rank() == 0) peers.WaitSignal(1);
    }
    if (world.rank() == 0) {
      EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"rank 1", "WaitSignal"},
                         [&] { ContextStream(place).Wait(); }));
    }
    world.Barrier();
  });
}

TEST(IpcFailure, ARankThatCannotOpenAHandleFailsTheRendezvousOnAll) {
  SKIP_WITHOUT_SIMULATOR();
  const SimulatorOption legacy_ipc("--no_virtual_memory");
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const Tensor own = Symmetric(group, place, 4, group.rank());
    for (const int nth : {1, 2}) {
      if (group.rank() == 1) cuda_sim::FailNth("cudaIpcOpenMemHandle", nth, /*error=*/217);
      EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"cudaIpcOpenMemHandle", "peer access"},
                         [&] { Rendezvous(own, group); }));
    }
    const SymmetricMemory peers = Rendezvous(own, group);
    peers.Barrier();
    EXPECT_EQ(ToVector<float>(peers.Buffer(1)), std::vector<float>(4, 1));
    peers.Barrier();
  });
}

}  // namespace
}  // namespace paddle_lite::test
