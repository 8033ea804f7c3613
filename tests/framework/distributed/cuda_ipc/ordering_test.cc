// What is special to CUDA while all goes well: fences, streams, staging and the order of frees.
#include <optional>
#include <vector>

#include "tests/framework/distributed/cuda_ipc/kernel_names.h"
#include "tests/framework/distributed/cuda_ipc/on_devices.h"
#include "tests/support/simulator_option.h"

namespace paddle_lite::test {
namespace {

using Floats = std::vector<float>;

// The writer's host does not wait until the reader has read, so on the simulator only the kernels'
// release and acquire can carry the data.
TEST(IpcOrdering, ASignalCarriesTheWritesBeforeIt) {
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const Tensor own = Symmetric(group, place, 4, 0);
    const SymmetricMemory peers = Rendezvous(own, group);
    ContextStream(place).Wait();
    group.Barrier();
    EXPECT_EQ(ToVector<float>(peers.Buffer(0)), Floats(4, 0));  // Now there is a copy to go stale.
    group.Barrier();
    if (group.rank() == 0) {
      own.Fill(7);
      peers.PutSignal(1);
    } else {
      peers.WaitSignal(0);
      EXPECT_EQ(ToVector<float>(peers.Buffer(0)), Floats(4, 7));
    }
    group.Barrier();
  });
}

TEST(IpcOrdering, ACollectiveFinishesWhileTheOtherHostsDoNotWait) {
  OnDevices(3, [](const ProcessGroup& group, Place place) {
    const Tensor symmetric = Symmetric(group, place, 37, 0);
    Rendezvous(symmetric, group);
    for (const Tensor& tensor : {symmetric, Full({37}, 0, DType::kFloat32, place)}) {
      for (const auto algorithm : {CollectiveAlgorithm::kOneShot, CollectiveAlgorithm::kTwoShot}) {
        tensor.Fill(group.rank() + 1);
        group.AllReduce(tensor, ReduceOp::kSum, {.algorithm = algorithm});
        if (group.rank() == 0) {
          EXPECT_EQ(ToVector<float>(tensor), Floats(37, 6));
        }
        group.Barrier();
      }
    }
    if (!cuda_sim::IsLoaded()) return;
    std::size_t launched = 0;
    for (const cuda_sim::KernelUse& kernel : cuda_sim::Kernels()) {
      launched += NeedsRanks(kernel) && kernel.launches > 0 ? 1 : 0;
    }
    EXPECT_EQ(launched, kCollectiveKernels.size());
  });
}

TEST(IpcOrdering, CollectivesOnDifferentStreamsTakeTurnsWithTheStaging) {
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const Stream streams[] = {Stream(place), Stream(place)};
    std::vector<Tensor> tensors;
    for (int i = 0; i < 6; ++i) {
      tensors.push_back(Full({100}, i + group.rank(), DType::kFloat32, place));
      group.AllReduce(tensors[i], ReduceOp::kSum, {.stream = streams[(i + group.rank()) % 2]});
    }
    for (int i = 5; i >= 0; --i) EXPECT_EQ(ToVector<float>(tensors[i]), Floats(100, 2 * i + 1));
  });
}

TEST(IpcOrdering, ASpinningKernelHoldsUpOnlyItsOwnStream) {
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const Tensor own = Symmetric(group, place, 4, 0);
    const SymmetricMemory peers = Rendezvous(own, group);
    const Tensor other = Full({4}, 3, DType::kFloat32, place);
    const Stream side(place);
    if (group.rank() == 0) {
      peers.WaitSignal(1, {.stream = side});
      other.Fill(5);
      EXPECT_EQ(ToVector<float>(other), Floats(4, 5));
      EXPECT_FALSE(side.Record().IsDone());
    }
    group.Barrier();
    if (group.rank() == 1) peers.PutSignal(0);
    side.Wait();
  });
}

TEST(IpcOrdering, TensorsLargerThanTheStagingGoInRounds) {
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    constexpr std::int64_t kCount = (2 << 20) + 6;  // 16 MiB of doubles, and a few.
    std::vector<double> values(kCount);
    for (std::int64_t i = 0; i < kCount; ++i) values[i] = static_cast<double>(i);
    const Tensor whole = FromVector(values, place);
    const Tensor half = Full({kCount / 2}, -1, DType::kFloat64, place);
    group.AllReduce(whole);
    group.ReduceScatter(half, whole);
    group.AllGather(whole, half);
    for (double& value : values) value *= 4;
    EXPECT_TRUE(ToVector<double>(whole) == values);
  });
}

TEST(IpcFrees, AnOwnerFreesOnlyAfterTheOthersHaveClosed) {
  SKIP_WITHOUT_SIMULATOR();
  const SimulatorOption legacy_ipc("--no_virtual_memory");
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    constexpr std::int64_t kCount = 1 << 18;
    const auto held = [&] { return cuda_sim::DeviceBytes(place.device()); };
    std::optional<Tensor> view;
    {
      const Tensor own = Symmetric(group, place, kCount, group.rank() + 1);
      const SymmetricMemory peers = Rendezvous(own, group);
      peers.Barrier();
      if (group.rank() == 1) view = peers.Buffer(0, {4}, DType::kFloat32);
      ContextStream(place).Wait();
    }
    memory::Release(place);
    const std::size_t while_lent = held();
    group.Barrier();
    if (view) {
      EXPECT_EQ(ToVector<float>(*view), Floats(4, 1));
    }
    view.reset();
    group.Barrier();
    SymmetricEmpty({1}, DType::kFloat32, place, group);
    if (group.rank() == 0) {
      EXPECT_LT(held() + kCount * sizeof(float) / 2, while_lent);
    }
  });
}

TEST(IpcFrees, AViewOfAMappedBufferOutlivesItsOwner) {
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const Tensor view = [&] {
      const SymmetricMemory peers = Rendezvous(Symmetric(group, place, 4, group.rank()), group);
      peers.Barrier();
      ContextStream(place).Wait();
      return peers.Buffer(1 - group.rank());
    }();
    memory::Release(place);
    group.Barrier();
    EXPECT_EQ(ToVector<float>(view), Floats(4, 1 - group.rank()));
  });
}

}  // namespace
}  // namespace paddle_lite::test
