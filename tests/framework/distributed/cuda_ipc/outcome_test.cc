// Who hears that a collective has failed on a device, and who does not.
#include <csignal>
#include <future>

#include "framework/tensor/storage/tensor_access.h"
#include "tests/framework/distributed/cuda_ipc/on_devices.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;
using enum DType;

void OnAnotherThread(const std::function<void()>& body) {
  std::async(std::launch::async, body).get();
}

testing::AssertionResult Fails(const std::function<void()>& call) {
  return Throws(ErrorCode::kUnavailable, {"rank 1", "AllReduce"}, call);
}

testing::AssertionResult FailsToRead(const Tensor& tensor) {
  return Fails([&] { ToVector<float>(tensor); });
}

// Rank 0's view of a group whose rank 1 dies with a collective queued.
class GroupWithDeadRank {
 public:
  GroupWithDeadRank(const ProcessGroup& world, CollectiveBackend backend)
      : place(PlaceOfRank(PlaceKind::kCUDA, world)),
        stream(ContextStream(place)),
        group(world.Subgroup({0, 1}, {{60s, backend}})),
        earlier(Full({2, 2}, 1, kFloat32, place)),
        world_(world) {
    group.AllReduce(earlier);
    if (world.rank() == 0) return;
    stream.Wait();
    cuda_sim::Stall(stream.native_handle());
  }

  // Until this, whatever the group is given stays pending.
  void KillRank1() const {
    world_.Barrier();
    if (world_.rank() == 1) std::raise(SIGKILL);
  }

  const Place place;
  const Stream stream;
  const ProcessGroup group;
  const Tensor earlier;  // From a collective that succeeded.

 private:
  const ProcessGroup world_;
};

class Outcomes : public testing::TestWithParam<CollectiveBackend> {
 protected:
  static void OnDoomedGroup(const std::function<void(const GroupWithDeadRank&)>& body) {
    SKIP_WITHOUT_SIMULATOR();
    OnRanks({.size = 2, .killed = 1},
            [&](const ProcessGroup& world) { body(GroupWithDeadRank(world, GetParam())); });
  }
};
INSTANTIATE_TEST_SUITE_P(, Outcomes,
                         testing::Values(CollectiveBackend::kSymmetric, CollectiveBackend::kNccl),
                         [](const auto& run) {
                           return run.param == CollectiveBackend::kNccl ? "nccl" : "ipc";
                         });

TEST_P(Outcomes, EveryReadOfTheOutputOrItsCopiesFailsUntilItIsOverwritten) {
  OnDoomedGroup([](const GroupWithDeadRank& on) {
    const Tensor whole = Full({4, 2}, 1, kFloat32, on.place);
    const Tensor output = whole.Slice(1, 3);
    const Tensor column = Full({2, 2}, 1, kFloat32, on.place).Slice(0, 1, 1);
    const Tensor replaced = Full({2, 2}, 1, kFloat32, on.place);
    on.group.AllReduce(output);
    on.group.AllReduce(column);
    on.group.AllReduce(replaced);
    if (on.group.rank() == 1) on.KillRank1();
    const Stream side(on.place);
    const Tensor copy = output.Clone(side);
    const Tensor pinned = copy.ToAsync(kPinned, kFloat32, side);
    const Tensor norm = GlobalNorm({copy}, on.place, {.stream = side});
    replaced.Fill(5, side);
    on.KillRank1();

    OnAnotherThread([&] {
      side.Wait();
      EXPECT_EQ(ToVector<int>(Full({1}, 3, kFloat32, on.place)), std::vector{3});
    });
    const Tensor product = Matmul(output, on.earlier);
    const Tensor clipped = Full({2}, 1, kFloat32, on.place);
    ClipByGlobalNorm({clipped, copy}, 1, on.place);
    for (const Tensor& tensor :
         {output, output, whole, column, copy, pinned, pinned.HostView(), norm, product, clipped}) {
      EXPECT_TRUE(FailsToRead(tensor));
      OnAnotherThread([&] { EXPECT_TRUE(FailsToRead(tensor)); });
      EXPECT_TRUE(Fails([&] { tensor.data<float>(); }));
    }
    EXPECT_TRUE(Fails([&] { output.data<const float>(side); }));
    EXPECT_TRUE(Fails([&] { output.To(kPinned); }));
    EXPECT_TRUE(Fails([&] { GlobalNorm({pinned.HostView()}, kCpu); }));
    const Tensor on_cpu = Zeros({2, 2}, kFloat32, kCpu);
    EXPECT_TRUE(Fails([&] { on_cpu.CopyFromAsync(output, side); }));
    EXPECT_TRUE(FailsToRead(on_cpu));

    EXPECT_EQ(ToVector<int>(on.earlier), std::vector(4, 2));
    EXPECT_EQ(ToVector<int>(replaced), std::vector(4, 5));
    EXPECT_EQ(ToVector<int>(whole.Slice(3, 4)), std::vector(2, 1));
    output.Slice(0, 1).Fill(7);
    EXPECT_EQ(ToVector<int>(whole.Slice(0, 2)), (std::vector{1, 1, 7, 7}));
    EXPECT_TRUE(FailsToRead(output));
    for (const Tensor& tensor : {output, pinned, on_cpu}) {
      tensor.CopyFrom(on.earlier);
      EXPECT_EQ(ToVector<int>(tensor), std::vector(4, 2));
    }
    column.Fill(4);
    EXPECT_EQ(ToVector<int>(column), std::vector(2, 4));
    // The way to an operator's output.
    Tensor reused = copy;
    EXPECT_NO_THROW(reused.mutable_data<float>({2, 2}, on.place));
    EXPECT_NO_THROW(on.stream.Wait());
  });
}

TEST_P(Outcomes, AKnownFailureIsNeitherPassedOnNorClearedByARefusedCall) {
  OnDoomedGroup([](const GroupWithDeadRank& on) {
    const ProcessGroup healthy = on.group.Subgroup({on.group.rank()});
    Tensor failed = Full({1}, 1, kFloat32, on.place);
    on.group.AllReduce(failed);
    on.KillRank1();
    EXPECT_TRUE(FailsToRead(failed));

    const Tensor good = Full({1}, 3, kFloat32, on.place);
    EXPECT_TRUE(Fails([&] {
      ClipByGlobalNorm({failed, good}, 1, on.place, {.groups = {healthy}});
    }));
    EXPECT_NO_THROW(EXPECT_EQ(good.item<float>(), 3));

    const Tensor buffer = SymmetricEmpty({1}, kFloat32, on.place, healthy);
    EXPECT_TRUE(Fails([&] { buffer.CopyFromAsync(failed, on.stream); }));

    const Tensor narrow = Full({2, 2}, 1, kFloat8E4M3, on.place);
    const Tensor product = Zeros({2, 2}, kFloat32, on.place);
    EXPECT_TRUE(Fails([&] {
      AllGatherMatmul({product}, narrow, {narrow}, healthy,
                      {.a_scale = on.earlier.Reshape({4}).Slice(0, 1), .b_scales = {failed}});
    }));

    EXPECT_THROW(failed.mutable_data<float>({1}, on.place, Stream(kCpu)), Error);
    EXPECT_TRUE(FailsToRead(failed));
  });
}

TEST_P(Outcomes, NoThreadTakesTheErrorFromOneThatUsesPointers) {
  OnDoomedGroup([](const GroupWithDeadRank& on) {
    const Tensor output = Full({4}, 1, kFloat32, on.place);
    const Tensor result = Full({4}, 1, kFloat32, on.place);
    on.group.AllReduce(output);
    if (on.group.rank() == 1) on.KillRank1();
    std::promise<void> declared;
    std::promise<void> others_told;
    auto consumer = std::async(std::launch::async, [&] {
      const Stream side(on.place);
      float* const to = result.data<float>(side);
      const float* const from = output.data<const float>(side);
      memory::CopyAsync(on.place, to, on.place, from, output.nbytes(), side);
      declared.set_value();
      others_told.get_future().wait();
      EXPECT_TRUE(FailsToRead(result));
      EXPECT_NO_THROW(side.Wait());
    });
    declared.get_future().wait();
    on.KillRank1();
    OnAnotherThread([&] { EXPECT_TRUE(Fails([&] { on.stream.Wait(); })); });
    OnAnotherThread([&] { EXPECT_NO_THROW(on.stream.Wait()); });
    EXPECT_TRUE(Fails([&] { on.stream.Wait(); }));
    EXPECT_NO_THROW(on.stream.Wait());
    others_told.set_value();
    consumer.get();
  });
}

TEST(OutcomesOnIpc, AFailureThatTheGroupReportedDoesNotReachTheNextGroup) {
  OnDevices(2, [](const ProcessGroup& world, Place place) {
    Tensor stale;
    {
      const ProcessGroup group = world.Subgroup({0, 1});
      stale = Symmetric(group, place, 4, 1);
      const SymmetricMemory peers = Rendezvous(stale, group);
      if (group.rank() == 0) peers.WaitSignal(1, {.timeout = 50ms});
      EXPECT_TRUE(Throws(ErrorCode::kExecutionTimeout, {"WaitSignal"}, [&] {
        for (;;) group.Barrier();
      }));
    }
    const ProcessGroup group = world.Subgroup({0, 1});
    const Tensor tensor = Full({4}, 1, kFloat32, place);
    group.AllReduce(tensor);
    ContextStream(place).Wait();
    EXPECT_EQ(ToVector<int>(tensor), std::vector(4, 2));

    // What rank 0 waited for may be missing from its buffer, so no rank may compute with that.
    EXPECT_TRUE(
        Throws(ErrorCode::kExecutionTimeout, {"WaitSignal"}, [&] { group.AllReduce(stale); }));
    group.Broadcast(stale, 1);
    EXPECT_EQ(ToVector<int>(stale), std::vector(4, 1));
  });
}

TEST_P(Outcomes, WorkThatHasSucceededIsForgotten) {
  SKIP_WITHOUT_SIMULATOR();
  OnRanks(Exactly(1), [](const ProcessGroup& world) {
    const ProcessGroup group = world.Subgroup({0}, {{60s, GetParam()}});
    const Tensor tensor = Full({100}, 1, kFloat32, kGpu0);
    const Tensor copy = tensor.Clone();
    const auto remembered = [](const Tensor& of) {
      std::vector<WorkOutcome> outcomes;
      TensorAccess::StorageOf(of)->failures().Collect({{0, of.nbytes()}}, outcomes);
      return outcomes;
    };
    const Stream stream(kGpu0);
    group.AllReduce(tensor);
    ContextStream(kGpu0).Wait();
    Stalled stalled(stream);
    for (int i = 0; i < 100; ++i) {
      group.AllReduce(tensor.Slice(i, i + 1), ReduceOp::kSum, {.stream = stream});
    }
    copy.CopyFromAsync(tensor, stream);
    ASSERT_EQ(remembered(copy).size(), 1);
    const std::shared_ptr<QueuedWorkStatus> source = remembered(copy)[0].source;
    stalled.Resume();
    stream.Wait();
    EXPECT_TRUE(remembered(tensor).empty());
    EXPECT_TRUE(remembered(copy).empty());
    // This test, and up to three in the transport.
    EXPECT_LE(source.use_count(), 4);
  });
}

}  // namespace
}  // namespace paddle_lite::test
