// What the suite of collectives leaves out on NCCL: long tensors, several streams and failures.
#include <csignal>

#include "tests/framework/distributed/multi_node/long_tensors.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

// `body` gets the world, and the same ranks on NCCL with a tensor that has been through it.
void OnNccl(
    World world, std::chrono::milliseconds timeout,
    const std::function<void(const ProcessGroup&, const ProcessGroup&, const Tensor&)>& body) {
  SKIP_WITHOUT_SIMULATOR();
  OnRanks(world, [&](const ProcessGroup& base) {
    const Tensor tensor = Full({5}, 1, DType::kFloat16, PlaceOfRank(PlaceKind::kCUDA, base));
    tensor.To(DType::kFloat32).To(DType::kFloat16).To(kCpu);  // Kernels are slow to start.
    base.Barrier();
    const ProcessGroup group = base.Subgroup({0, 1}, {{timeout, CollectiveBackend::kNccl}});
    ASSERT_EQ(group.backend(tensor.place()), CollectiveBackend::kNccl);
    group.AllReduce(tensor);
    ASSERT_EQ(ToVector<int>(tensor), std::vector<int>(5, 2));
    base.Barrier();
    body(base, group, tensor);
  });
}

TEST(Nccl, LongTensorsGoInPieces) {
  OnNccl(Exactly(2), 60s, [](const auto&, const ProcessGroup& group, const Tensor& tensor) {
    CheckLongTensors(group, tensor.place(), 4 << 20);
  });
}

TEST(Nccl, CallsOnTwoStreamsKeepTheirOrder) {
  OnNccl(Exactly(2), 60s, [](const auto&, const ProcessGroup& group, const Tensor& tensor) {
    const Tensor other = Full({5}, 7, DType::kBFloat16, tensor.place());
    const Stream first(tensor.place());
    const Stream second(tensor.place());
    Stalled stalled(first);
    group.AllReduce(tensor, ReduceOp::kSum, {.stream = first});
    group.AllReduce(other, ReduceOp::kSum, {.stream = second});
    EXPECT_TRUE(stalled.Blocks([&] { second.Wait(); }));
    EXPECT_EQ(ToVector<int>(other), std::vector<int>(5, 14));
    EXPECT_EQ(ToVector<int>(tensor), std::vector<int>(5, 4));
  });
}

TEST(Nccl, AStuckDeviceTimesOutAndItsRankLearnsOfThat) {
  OnNccl(Exactly(2), 1500ms, [](const auto& base, const auto& group, const Tensor& tensor) {
    std::optional<Stalled> stalled;
    if (group.rank() == 1) stalled.emplace(ContextStream(tensor.place()));
    group.AllReduce(tensor);
    if (group.rank() == 1) base.Barrier();
    stalled.reset();
    EXPECT_TRUE(Throws(ErrorCode::kExecutionTimeout, {"Rank 0", "ncclAllReduce"},
                       [&] { ContextStream(tensor.place()).Wait(); }));
    EXPECT_TRUE(Throws(ErrorCode::kExecutionTimeout, {"ncclAllReduce"}, [&] { group.Barrier(); }));
    if (group.rank() == 0) base.Barrier();
  });
}

TEST(Nccl, ARankThatDiesWithWorkQueuedIsNamed) {
  OnNccl({.size = 2, .killed = 1}, 60s,
         [](const auto& base, const auto& group, const Tensor& tensor) {
           if (group.rank() == 1) cuda_sim::Stall(ContextStream(tensor.place()).native_handle());
           group.AllReduce(tensor);
           base.Barrier();
           if (group.rank() == 1) raise(SIGKILL);
           EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"rank 1", "ncclAllReduce"},
                              [&] { ContextStream(tensor.place()).Wait(); }));
         });
}

TEST(Nccl, AFailedStartReachesEveryRank) {
  SKIP_WITHOUT_SIMULATOR();
  OnRanks(Exactly(2), [](const ProcessGroup& base) {
    const ProcessGroup group = base.Subgroup({0, 1}, {{60s, CollectiveBackend::kNccl}});
    const Tensor tensor = Full({5}, 1, DType::kFloat32, kGpu0);
    if (group.rank() == 1) memory::SetLimit(kGpu0, 8 * kMiB);
    EXPECT_TRUE(
        Throws(ErrorCode::kResourceExhausted, {"cuda:0"}, [&] { group.AllReduce(tensor); }));
    memory::SetLimit(kGpu0, 1024 * kMiB);
    EXPECT_TRUE(Throws(ErrorCode::kExternal, {"Duplicate GPU"}, [&] { group.AllReduce(tensor); }));
    group.Barrier();
  });
}

}  // namespace
}  // namespace paddle_lite::test
