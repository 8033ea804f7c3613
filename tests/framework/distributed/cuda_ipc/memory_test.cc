// Device memory that is allocated, shared and freed among ranks. A free waits for the device.
#include <chrono>
#include <optional>

#include "tests/framework/distributed/cuda_ipc/on_devices.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;

// Runs `step` while each rank's device waits for a signal that the other puts only afterwards.
void WhileWaitingForASignal(const ProcessGroup& group, Place place,
                            const std::function<void()>& step) {
  // Signals on one buffer run in the order of the calls, so each direction has its own.
  const SymmetricMemory to[] = {Rendezvous(Symmetric(group, place, 1, 0), group),
                                Rendezvous(Symmetric(group, place, 1, 0), group)};
  const int other = 1 - group.rank();
  const Stream waiting(place);
  const Stream putting(place);
  to[group.rank()].WaitSignal(other, {.timeout = 20s, .stream = waiting});
  group.Barrier();
  step();
  group.Barrier();
  to[other].PutSignal(other, {.stream = putting});
  waiting.Wait();
  putting.Wait();
}

TEST(IpcMemory, GrowingAllocationsDoNotWaitForASignal) {
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    for (const Place pool : {place, kPinned}) {
      WhileWaitingForASignal(group, place, [&] {
        for (std::size_t bytes = 24 * kMiB; bytes <= 36 * kMiB; bytes += 2 * kMiB) {
          memory::Alloc(pool, bytes);
        }
      });
      // With nothing to wait for, the pool gives back the chunks that it has outgrown.
      const std::size_t reserved = memory::GetStats(pool).reserved;
      ContextStream(place).Wait();
      memory::Alloc(pool, 38 * kMiB);
      EXPECT_LT(memory::GetStats(pool).reserved, reserved);
    }
  });
}

TEST(IpcMemory, DroppingSymmetricTensorsDoesNotWaitForASignal) {
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const SymmetricMemory lasting = Rendezvous(Symmetric(group, place, 1, 0), group);
    const auto held = [&] {
      group.Barrier();
      memory::Release(place);  // It closes the other rank's blocks,
      group.Barrier();
      memory::Release(place);  // and then frees those that the other has closed.
      return SimulatorSees(place) ? cuda_sim::DeviceBytes(place.device()) : 0;
    };
    const std::size_t before = held();
    std::optional<SymmetricMemory> shared =
        Rendezvous(SymmetricEmpty({1}, DType::kInt8, place, group), group);
    WhileWaitingForASignal(group, place, [&] {
      shared.reset();
      for (const std::int64_t count : {1, 2, 3}) {
        SymmetricEmpty({count << 20}, DType::kInt32, place, group);
      }
    });
    EXPECT_EQ(held(), before);
  });
}

TEST(IpcMemory, DroppingAnotherGroupDoesNotWaitForASignal) {
  OnDevices(2, [](const ProcessGroup& world, Place place) {
    std::optional<ProcessGroup> other = world.Subgroup({0, 1});
    const Tensor tensor = Full({1}, 1, DType::kFloat32, place);
    other->AllReduce(tensor);
    EXPECT_EQ(tensor.item<float>(), 2);
    WhileWaitingForASignal(world, place, [&] { other.reset(); });
  });
}

TEST(IpcMemory, AFullDeviceGetsBackWhatTheOtherRanksHaveClosed) {
  SKIP_WITHOUT_SIMULATOR();
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const auto most = static_cast<std::int64_t>(memory::GetStats(place).limit / 4 * 3);
    std::optional<Tensor> view =
        Rendezvous(SymmetricEmpty({most}, DType::kUInt8, place, group), group).Buffer(0);
    if (group.rank() == 0) view.reset();
    group.Barrier();
    view.reset();
    group.Barrier();
    EXPECT_NO_THROW(memory::Alloc(place, most));
  });
}

// The driver packs smaller allocations together, and a handle opens the whole 2 MiB.
TEST(IpcMemory, SharedBlocksAreWhole2MiB) {
  SKIP_WITHOUT_SIMULATOR();
  OnDevices(2, [](const ProcessGroup& group, Place place) {
    const Tensor tensor = SymmetricEmpty({100}, DType::kUInt8, place, group);
    EXPECT_EQ(cuda_sim::DeviceBytes(place.device()), 2 * kMiB);
    EXPECT_EQ(memory::Used(place), 2 * kMiB);
    EXPECT_EQ(Rendezvous(tensor, group).Buffer(0).numel(), 100);
    EXPECT_EQ(cuda_sim::DeviceBytes(place.device()), 4 * kMiB);
  });
}

}  // namespace
}  // namespace paddle_lite::test
