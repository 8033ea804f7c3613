// What symmetric memory takes from the process, and when it gives that back.
#include <sys/resource.h>

#include <filesystem>
#include <optional>

#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

// A device where there is one.
void OnTwoRanks(const std::function<void(const ProcessGroup&, Place)>& body) {
  OnRanks(Exactly(2), [&](const ProcessGroup& world) {
    body(world, PlaceOfRank(Exists(kGpu0) ? PlaceKind::kCUDA : PlaceKind::kCPU, world));
  });
}

TEST(SymmetricResources, ATensorKeepsNothingOfTheGroupsThatItOutlives) {
  OnTwoRanks([](const ProcessGroup& world, Place place) {
    const Tensor tensor = SymmetricEmpty({4}, DType::kInt32, place, world);
    const auto meet = [&](int groups) {
      for (int i = 0; i < groups; ++i) {
        Rendezvous(tensor, world.Subgroup({0, 1}));
        world.Barrier();
      }
      if (is_gpu_place(place)) SymmetricEmpty({1}, DType::kInt8, place, world);
    };
    meet(2);
    const std::ptrdiff_t descriptors = CountEntries("/proc/self/fd");
    const std::ptrdiff_t threads = CountEntries("/proc/self/task");
    const bool counts_bytes = SimulatorSees(place);
    const std::size_t device_bytes = counts_bytes ? cuda_sim::DeviceBytes(place.device()) : 0;
    meet(40);
    EXPECT_LE(CountEntries("/proc/self/fd"), descriptors);
    // A thread that has been joined may still be listed.
    EXPECT_LE(CountEntries("/proc/self/task"), threads + 1);
    if (counts_bytes) {
      EXPECT_LE(cuda_sim::DeviceBytes(place.device()), device_bytes);
    }
  });
}

TEST(SymmetricResources, ASymmetricMemoryOutlivesItsGroup) {
  OnTwoRanks([](const ProcessGroup& world, Place place) {
    const Tensor tensor = SymmetricEmpty({1}, DType::kInt32, place, world);
    const SymmetricMemory peers = Rendezvous(tensor, world.Subgroup({0, 1}));
    tensor.Fill(world.rank());
    peers.Barrier();
    EXPECT_EQ(peers.Buffer(1 - world.rank()).item<int>(), 1 - world.rank());
    peers.Barrier();
  });
}

TEST(SymmetricResources, ARankThatKeepsOnlyTheTensorHasLeftTheGroup) {
  OnTwoRanks([](const ProcessGroup& world, Place place) {
    const Tensor tensor = SymmetricEmpty({1}, DType::kInt32, place, world);
    std::optional<ProcessGroup> group = world.Subgroup({0, 1});
    Rendezvous(tensor, *group);
    if (world.rank() == 1) {
      group.reset();
    } else {
      EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"Rank 1 left"}, [&] { group->Barrier(); }));
    }
    world.Barrier();
  });
}

TEST(SymmetricResources, TheFileSizeLimitGivesAnError) {
  OnRanks(Exactly(2), [](const ProcessGroup& world) {
    rlimit limit = {};
    ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = 64 * kKiB;
    if (world.rank() == 1) {
      ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
      EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"`ulimit -f`", "65536"},
                         [&] { SymmetricEmpty({65537}, DType::kUInt8, kCpu, world); }));
      EXPECT_EQ(memory::Used(kCpu), 0);
    }
    // A group's staging memory is larger than the limit.
    EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"`ulimit -f`"}, [&] {
      world.Subgroup({0, 1});
    }));
    const Tensor fits = SymmetricEmpty({65536}, DType::kUInt8, kCpu, world);
    EXPECT_EQ(Rendezvous(fits, world).Buffer(1).numel(), 65536);
  });
}

}  // namespace
}  // namespace paddle_lite::test
