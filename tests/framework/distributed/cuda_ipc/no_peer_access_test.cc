// Devices that cannot reach each other's memory.
#include <algorithm>
#include <chrono>

#include "tests/framework/distributed/cuda_ipc/on_devices.h"
#include "tests/support/simulator_option.h"

namespace paddle_lite::test {
namespace {

using Floats = std::vector<float>;

class NoPeerAccess : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_SIMULATOR();
    if (std::ranges::count(AvailableBackends(), CollectiveBackend::kNccl) == 0) {
      GTEST_SKIP() << "needs the stand-in for NCCL";
    }
  }
};

void WithoutPeerAccess(const std::function<void(const ProcessGroup&, Place)>& body) {
  const SimulatorOption option("--no_peer_access");
  OnDevices(2, body);
}

TEST_F(NoPeerAccess, NcclServesTheAutoBackend) {
  WithoutPeerAccess([](const ProcessGroup& group, Place place) {
    const Tensor tensor = Full({3}, group.rank() + 1, DType::kFloat32, place);
    group.AllReduce(tensor);
    group.AllReduce(tensor);
    EXPECT_EQ(ToVector<float>(tensor), Floats(3, 6));
    EXPECT_EQ(group.backend(place), CollectiveBackend::kNccl);
    EXPECT_EQ(group.backend(kCpu), CollectiveBackend::kSymmetric);
  });
}

TEST_F(NoPeerAccess, AFusedMatmulMayBeTheFirstCall) {
  WithoutPeerAccess([](const ProcessGroup& world, Place place) {
    const Tensor a = Full({2, 2}, world.rank() + 1, DType::kFloat32, place);
    const Tensor b = Full({2, 1}, 1, DType::kFloat32, place);
    const Tensor gathered = Empty({4, 1}, DType::kFloat32, place);
    AllGatherMatmul({gathered}, a, {b}, world.Subgroup({0, 1}), {.pipelined = true});
    EXPECT_EQ(ToVector<float>(gathered), Floats({2, 2, 4, 4}));
    const Tensor scattered = Empty({1, 1}, DType::kFloat32, place);
    MatmulReduceScatter(scattered, a, b, world, ReduceOp::kSum, {.pipelined = true});
    EXPECT_EQ(ToVector<float>(scattered), Floats{6});
  });
}

TEST_F(NoPeerAccess, WhatNeedsSharedMemoryIsRefused) {
  WithoutPeerAccess([](const ProcessGroup& world, Place place) {
    const Tensor tensor = Symmetric(world, place, 3, 1);
    const ProcessGroup forced =
        world.Subgroup({0, 1}, {{.backend = CollectiveBackend::kSymmetric}});
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"peer access", "auto"},
                       [&] { forced.AllReduce(tensor); }));
    EXPECT_TRUE(
        Throws(ErrorCode::kUnavailable, {"peer access"}, [&] { Rendezvous(tensor, world); }));
    world.AllReduce(tensor);
    EXPECT_EQ(ToVector<float>(tensor), Floats(3, 2));
  });
}

TEST_F(NoPeerAccess, OneRankWithoutItIsEnoughAndAnotherFailureIsNot) {
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const Tensor tensor = Full({3}, 1, DType::kFloat32, place);
    if (group.rank() == 1) cuda_sim::FailNth("cudaIpcOpenMemHandle", 1, /*error=*/999);
    EXPECT_TRUE(Throws(ErrorCode::kExternal, {"unknown error"}, [&] { group.AllReduce(tensor); }));
    EXPECT_EQ(group.backend(place), CollectiveBackend::kSymmetric);
    if (group.rank() == 1) cuda_sim::FailNth("cudaIpcOpenMemHandle", 1, /*error=*/217);
    group.AllReduce(tensor);
    EXPECT_EQ(ToVector<float>(tensor), Floats(3, 2));
    EXPECT_EQ(group.backend(place), CollectiveBackend::kNccl);
  });
}

}  // namespace
}  // namespace paddle_lite::test
