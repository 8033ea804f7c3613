#include <atomic>
#include <cstdlib>
#include <optional>
#include <random>
#include <thread>

#include "platform/os/machine.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using memory::Alloc;
using memory::Allocation;
using memory::GetStats;
using memory::SetLimit;
constexpr ErrorCode kExhausted = ErrorCode::kResourceExhausted;

class Limits : public OnEachPlace {
 protected:
  // Fills a limit of 8 MiB with blocks of 1 MiB.
  static std::vector<std::optional<Allocation>> FillPool() {
    SetLimit(GetParam(), 8 * kMiB);
    std::vector<std::optional<Allocation>> blocks(8);
    for (auto& block : blocks) block = Alloc(GetParam(), kMiB);
    return blocks;
  }
};
INSTANTIATE_ON_EACH_PLACE(Limits);

TEST_P(Limits, TheWholeLimitIsAvailableAfterAFree) {
  SetLimit(GetParam(), 8 * kMiB);
  Alloc(GetParam(), kMiB);
  EXPECT_EQ(Alloc(GetParam(), 8 * kMiB).size(), 8 * kMiB);
  EXPECT_EQ(GetStats(GetParam()).peak_reserved, 8 * kMiB);
}

TEST_P(Limits, OddLimitsAreUsableToTheLastPage) {
  for (const std::size_t limit : {64 * kKiB, 3 * kMiB + 64 * kKiB}) {
    SetLimit(GetParam(), limit);
    Alloc(GetParam(), 1);
    EXPECT_NO_THROW(Alloc(GetParam(), limit));
    EXPECT_TRUE(Throws(kExhausted, {"whole limit"}, [&] { Alloc(GetParam(), limit + 1); }));
  }
}

TEST_P(Limits, TheErrorTellsExhaustionFromFragmentation) {
  SetLimit(GetParam(), 32 * kMiB);
  std::vector<std::optional<Allocation>> blocks(32);
  for (auto& block : blocks) block = Alloc(GetParam(), kMiB);
  const auto ask = [] { Alloc(GetParam(), 2 * kMiB); };
  EXPECT_TRUE(Throws(kExhausted,
                     {"Out of memory on " + ToString(GetParam()), "asked for 2 MiB",
                      "32 MiB of 32 MiB in use", "exhausted, and 2 MiB short", "SetLimit"},
                     ask));
  for (std::size_t i = 0; i < blocks.size(); i += 2) blocks[i].reset();
  if (is_cpu_place(GetParam())) {
    EXPECT_NO_THROW(Alloc(GetParam(), 16 * kMiB));  // Its pages are smaller than the holes.
    return;
  }
  EXPECT_TRUE(
      Throws(kExhausted, {"16 MiB of 32 MiB", "largest free block 1 MiB", "fragmented"}, ask));
  EXPECT_NO_THROW(Alloc(GetParam(), kMiB));
}

TEST_P(Limits, AbsurdSizesAreRefusedAtOnce) {
  for (const std::size_t bytes : {SIZE_MAX, SIZE_MAX - 100, std::size_t{1} << 62}) {
    EXPECT_TRUE(Throws(kExhausted, {"EiB"}, [&] { Alloc(GetParam(), bytes); }));
  }
  const std::int64_t huge = std::int64_t{1} << 40;
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"[1099511627776, 1099511627776]", "too large"}, [&] {
    Empty({huge, huge}, DType::kFloat32, GetParam());
  }));
  EXPECT_EQ(GetStats(GetParam()).peak_reserved, 0);
}

TEST_P(Limits, ReservedNeverPassesTheLimitUnderManyThreads) {
  const bool counts_cuda_bytes = SimulatorSees(GetParam());
  const Place place = GetParam();
  SetLimit(place, 16 * kMiB);
  std::atomic<int> granted = 0;
  std::atomic<int> refused = 0;
  const auto work = [&](unsigned seed) {
    std::mt19937 random(seed);
    std::vector<std::optional<Allocation>> held(4);
    for (int i = 0; i < 300; ++i) {
      try {
        held[random() % 4] =
            Alloc(place, 1 + random() % (random() % 4 == 0 ? 18 * kMiB : 64 * kKiB));
        ++granted;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), kExhausted);
        ++refused;
      }
      ASSERT_LE(GetStats(place).reserved, 16 * kMiB);
      if (!counts_cuda_bytes) continue;
      ASSERT_LE(cuda_sim::DeviceBytes(0) + cuda_sim::PinnedBytes(), 16 * kMiB);
    }
  };
  {
    std::vector<std::jthread> threads(6);
    for (unsigned i = 0; i < threads.size(); ++i) threads[i] = std::jthread(work, i);
  }
  EXPECT_LE(GetStats(place).peak_reserved, 16 * kMiB);
  EXPECT_GT(granted, 100);
  EXPECT_GT(refused, 0);
}

TEST_P(Limits, ANewLimitAppliesAtOnceOrIsRefused) {
  const Place place = GetParam();
  SetLimit(place, 64 * kMiB);
  const Allocation live = Alloc(place, 4 * kMiB);
  Alloc(place, 32 * kMiB);
  SetLimit(place, 8 * kMiB);
  EXPECT_LE(GetStats(place).reserved, 8 * kMiB);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"2 MiB", "live blocks of 4 MiB"},
                     [&] { SetLimit(place, 2 * kMiB); }));
  EXPECT_EQ(GetStats(place).limit, 8 * kMiB);
}

TEST_P(Limits, TheCallbackIsAskedUntilThereIsRoom) {
  auto blocks = FillPool();
  int calls = 0;
  memory::SetOutOfMemoryCallback(GetParam(), [&](const memory::OutOfMemory& event) {
    const Place place = event.place;
    EXPECT_EQ(place, GetParam());
    EXPECT_EQ(event.bytes, 4 * kMiB);
    EXPECT_FALSE(event.refused_by_system);
    EXPECT_TRUE(Throws(kExhausted, {}, [&] { Alloc(place, 8 * kMiB); }));
    blocks[7 - calls++].reset();
    return true;
  });
  EXPECT_NO_THROW(Alloc(GetParam(), 4 * kMiB));
  EXPECT_EQ(calls, 4);
}

TEST_P(Limits, ACallbackThatMakesNoRoomIsNotAskedForEver) {
  const auto blocks = FillPool();
  int calls = 0;
  memory::SetOutOfMemoryCallback(GetParam(),
                                 [&](const memory::OutOfMemory&) { return ++calls > 0; });
  EXPECT_TRUE(Throws(kExhausted, {}, [] { Alloc(GetParam(), kMiB); }));
  EXPECT_EQ(calls, 64);
  memory::SetOutOfMemoryCallback(GetParam(), [](const memory::OutOfMemory& event) {
    SetLimit(event.place, 32 * kMiB);
    return true;
  });
  EXPECT_NO_THROW(Alloc(GetParam(), 16 * kMiB));
}

TEST_P(Limits, AModestBlockDoesNotPinMostOfTheLimit) {
  SetLimit(GetParam(), 256 * kMiB);
  Alloc(GetParam(), 200 * kMiB);
  const Allocation kept = Alloc(GetParam(), 26 * kMiB);
  EXPECT_NO_THROW(Alloc(GetParam(), 190 * kMiB));
}

TEST_P(Limits, RoundingIsNamedWhereItIsTheCause) {
  SetLimit(GetParam(), 1'000'000);
  EXPECT_TRUE(Throws(kExhausted, {"rounds up to"}, [] { Alloc(GetParam(), 1'000'000); }));
}

TEST(Limit, OnePlacesCallbackMayCallAnothers) {
  SetLimit(kCpu, 0);
  SetLimit(kPinned, 0);
  for (const Place place : {kCpu, kPinned}) {
    memory::SetOutOfMemoryCallback(place, [](const memory::OutOfMemory& event) {
      if (is_cpu_place(event.place)) Alloc(kPinned, 1);
      SetLimit(event.place, kMiB);
      return false;
    });
  }
  EXPECT_NO_THROW(Alloc(kCpu, 1));
}

TEST(Limit, AnOverriddenFlagChangesNothing) {
  SetFlag("cuda_pinned_memory_limit_mb", "128");
  SetLimit(kPinned, 50 * kMiB);
  SetFlag("fraction_of_cuda_pinned_memory_to_use", "0.25");
  EXPECT_EQ(GetStats(kPinned).limit, 50 * kMiB);
}

TEST(Limit, EachFlagIsEnforcedAndNamed) {
  SetFlag("cuda_pinned_memory_limit_mb", "4");
  EXPECT_TRUE(
      Throws(kExhausted, {"--cuda_pinned_memory_limit_mb=4"}, [] { Alloc(kPinned, 5 * kMiB); }));
  SetFlag("cuda_pinned_memory_limit_mb", "0");
  SetFlag("fraction_of_cuda_pinned_memory_to_use", "0");
  EXPECT_TRUE(Throws(kExhausted, {"memory_to_use=0 of this"}, [] { Alloc(kPinned, 1); }));
  SetFlag("fraction_of_cpu_memory_to_use", "0.25");
  EXPECT_EQ(GetStats(kCpu).limit, ThisMachine().usable_memory() / 4);
}

TEST(Limit, AVariableIsEnforcedAndNamed) {
  InFreshProcess([] {
    setenv("FLAGS_cuda_pinned_memory_limit_mb", "4", 1);
    EXPECT_NO_THROW(Alloc(kPinned, 4 * kMiB));
    EXPECT_TRUE(Throws(kExhausted, {"FLAGS_cuda_pinned_memory_limit_mb=4"},
                       [] { Alloc(kPinned, 5 * kMiB); }));
  });
}

TEST(Limit, AFlagThatOneDeviceRefusesChangesNone) {
  SKIP_WITHOUT(kGpu1);
  SetFlag("gpu_memory_limit_mb", "64");
  EXPECT_TRUE(Throws(kExhausted, {"--gpu_memory_limit_mb=64"}, [] { Alloc(kGpu0, 65 * kMiB); }));
  const Allocation live = Alloc(kGpu1, 32 * kMiB);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"cuda:1"},
                     [] { SetFlag("gpu_memory_limit_mb", "16"); }));
  EXPECT_EQ(GetFlag("gpu_memory_limit_mb"), "64");
  EXPECT_EQ(GetStats(kGpu0).limit, 64 * kMiB);
}

TEST(Limit, AFullDeviceIsToldFromAFullPoolAndTheNextCallWorks) {
  SKIP_WITHOUT(kGpu0);
  const std::size_t device = GetStats(kGpu0).limit;
  SetLimit(kGpu0, 4 * device);
  EXPECT_TRUE(Throws(kExhausted, {"cuMemCreate refused"}, [&] { Alloc(kGpu0, 2 * device); }));
  EXPECT_EQ(ToVector<int>(FromVector(std::vector{7}, kGpu0)), std::vector{7});
}

}  // namespace
}  // namespace paddle_lite::test
