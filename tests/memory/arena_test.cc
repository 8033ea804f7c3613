#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>

#include "tests/support/qemu.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using memory::Arena;
using memory::GetStats;
using Bytes = std::vector<std::uint8_t>;
constexpr ErrorCode kWrongState = ErrorCode::kPreconditionNotMet;

Tensor MakeIn(const Arena& arena, const Bytes& values) {
  const auto in_use = arena.Use();
  return FromVector(values, arena.place());
}

bool IsAsleep(const Tensor& tensor) {
  return Throws(kWrongState, {"is asleep", "Wake"}, [&] { tensor.data<const void>(); });
}

class Arenas : public OnEachPlace {
 protected:
  const Place place_ = GetParam();
};
INSTANTIATE_TEST_SUITE_P(, Arenas, testing::Values(kCpu, kGpu0),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(Arenas, ContentsAndAddressesSurviveAmongHolesAndFrees) {
  const Arena arena(place_);
  std::vector<Bytes> values;
  std::vector<Tensor> tensors;
  std::vector<const void*> addresses;
  for (std::size_t i = 0; i < 12; ++i) {
    values.push_back(RandomBytes(i % 2 == 0 ? 1000 + i : kMiB + 300 * kKiB * i, i));
    addresses.push_back(tensors.emplace_back(MakeIn(arena, values.back())).data<const void>());
  }
  const Tensor outside = FromVector(values[1], place_);
  for (const std::size_t round : {0, 1}) {
    tensors[3 + round] = Tensor();
    arena.Sleep();
    arena.Sleep();
    EXPECT_TRUE(arena.asleep());
    tensors[7 + round] = Tensor();
    EXPECT_EQ(ToVector<std::uint8_t>(outside), values[1]);
    if (is_gpu_place(place_)) {
      EXPECT_EQ(memory::Used(place_), RoundUp(outside.nbytes(), 256));
      EXPECT_LE(GetStats(place_).reserved, 2 * kMiB);
    }
    arena.Wake();
    arena.Wake();
    EXPECT_EQ(memory::Used(kPinned), 0);
    for (const std::size_t i : {0, 1, 2, 5, 6, 9, 10, 11}) {
      EXPECT_EQ(tensors[i].data<const void>(), addresses[i]);
      EXPECT_TRUE(ToVector<std::uint8_t>(tensors[i]) == values[i]) << i;
    }
    EXPECT_TRUE(ToVector<std::uint8_t>(MakeIn(arena, values[7])) == values[7]);
  }
}

TEST_P(Arenas, DiscardedContentsTakeNoMemoryAndComeBackAsZeros) {
  const Arena arena(place_);
  const std::vector tensors = {MakeIn(arena, Bytes(100, 7)), MakeIn(arena, Bytes(3 * kMiB, 7))};
  for (const bool kept_at_first : {false, true}) {
    if (kept_at_first) arena.Sleep();
    arena.Sleep({.discard = true});
    EXPECT_EQ(GetStats(place_).reserved + memory::Used(place_) + memory::Used(kPinned), 0);
    arena.Wake();
    for (const Tensor& tensor : tensors) {
      EXPECT_TRUE(ToVector<std::uint8_t>(tensor) == Bytes(tensor.nbytes(), 0));
      tensor.Fill(7);
    }
  }
}

TEST_P(Arenas, EveryWayToASleepingTensorThrows) {
  const Arena arena(place_);
  Tensor tensor = MakeIn(arena, Bytes(16, 1));
  const Tensor other = FromVector(Bytes(16, 2), place_);
  void* pointer = tensor.data<void>();
  const Tensor alias = Wrap(pointer, {4}, DType::kFloat32, place_);
  const TempFolder folder;
  Offloader states;
  states.Add("state", tensor);
  arena.Sleep();
  char byte = 0;
  const std::function<void()> calls[] = {
      [&] { tensor.Fill(0); },
      [&] { tensor.Slice(0, 1).item<int>(); },
      [&] { tensor.Clone(); },
      [&] { other.CopyFrom(tensor); },
      [&] { tensor.mutable_data<std::uint8_t>({16}, place_); },
      [&] { GlobalNorm({alias}, place_); },
      [&] { Wrap(pointer, {1}, DType::kUInt8, place_); },
      [&] {
        SaveSafetensors(folder.path() + "/x.safetensors", {{"x", tensor}});
      },
      [&] { states.Offload({"state"}, kPinned); },
      [&] { memory::Copy(kCpu, &byte, place_, pointer, 1); },
      [&] { MakeIn(arena, Bytes(1)); }};
  for (const auto& call : calls)
    EXPECT_TRUE(Throws(kWrongState, {"is asleep"}, call)) << &call - calls;
  arena.Wake();
  EXPECT_EQ(ToVector<std::uint8_t>(tensor), Bytes(16, 1));
}

TEST_P(Arenas, AUseIsForOneThreadAndPlaceAndMayEndOutOfOrder) {
  const Arena first(place_);
  const Arena second(place_);
  const auto make = [&] { return Empty({4}, DType::kUInt8, place_); };
  make();  // The thread's cache now has such a block.
  std::unique_ptr<Arena::InUse> outer(new auto(first.Use()));
  const Tensor in_first = make();
  Tensor of_another_thread;
  std::jthread([&] { of_another_thread = make(); }).join();
  const Tensor pinned = PinEmpty({4}, DType::kUInt8);
  std::unique_ptr<Arena::InUse> inner(new auto(second.Use()));
  outer.reset();
  const Tensor in_second = make();
  inner.reset();
  const Tensor after = make();

  first.Sleep();
  EXPECT_TRUE(IsAsleep(in_first));
  EXPECT_FALSE(IsAsleep(in_second));
  second.Sleep();
  EXPECT_TRUE(IsAsleep(in_second));
  EXPECT_FALSE(IsAsleep(of_another_thread) || IsAsleep(pinned) || IsAsleep(after));
}

TEST_P(Arenas, TheyLendEachOtherTheLimitAndAWakeWithNoRoomChangesNothing) {
  memory::SetLimit(place_, 8 * kMiB);
  const Arena serving(place_);
  const Arena training(place_);
  const Tensor cache = MakeIn(serving, Bytes(6 * kMiB, 1));
  serving.Sleep({.discard = true});
  const Tensor state = MakeIn(training, Bytes(8 * kMiB, 2));
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"stays asleep", "asked for 6 MiB"},
                     [&] { serving.Wake(); }));
  EXPECT_TRUE(serving.asleep());
  memory::SetOutOfMemoryCallback(place_, [&](const memory::OutOfMemory&) {
    EXPECT_TRUE(Throws(kWrongState, {"one such call at a time"}, [&] { serving.Wake(); }));
    training.Sleep({.discard = true});
    return false;
  });
  serving.Wake();
  EXPECT_TRUE(IsAsleep(state));
  EXPECT_EQ(cache.Slice(0, 1).item<int>(), 0);
  EXPECT_EQ(GetStats(place_).peak_reserved, 8 * kMiB);
}

TEST_P(Arenas, BlocksOutliveTheirArenaAndThenNothingStays) {
  Tensor awake = MakeIn(Arena(place_), Bytes(3 * kMiB, 5));
  std::optional<Arena> arena(place_);
  Tensor asleep = MakeIn(*arena, Bytes(3 * kMiB, 6));
  arena->Sleep();
  arena.reset();
  EXPECT_EQ(awake.Slice(0, 1).item<int>(), 5);
  EXPECT_TRUE(IsAsleep(asleep));
  awake = asleep = Tensor();
  EXPECT_EQ(memory::Used(kPinned), 0);
  for (int request = 0; request < 200; ++request) {
    const auto in_use = Arena(place_).Use();
    memory::Alloc(place_, 3 * kMiB);
    ContextStream(place_).Wait();
  }
  EXPECT_LE(GetStats(place_).peak_reserved, 16 * kMiB);
}

TEST_P(Arenas, TheLibrarysLastingBuffersStayOutside) {
  const Arena arena(place_);
  const Arena pinned(kPinned);
  const Tensor layer = FromVector(Bytes(256, 3), place_);
  Offloader states;
  states.Add("layer", layer);
  std::optional<Prefetcher> walk;
  {
    const auto in_use = arena.Use();
    const auto pinned_in_use = pinned.Use();
    states.Offload({"layer"}, kPinned);
    walk.emplace(states, std::vector<std::string>{"layer"}, kMiB);
  }
  arena.Sleep({.discard = true});
  pinned.Sleep();
  EXPECT_EQ(walk->Next(), 0);
  EXPECT_EQ(ToVector<std::uint8_t>(layer), Bytes(256, 3));
}

TEST_P(Arenas, AnOffloadedTensorComesBackToItsArena) {
  const Arena arena(place_);
  const Tensor tensor = MakeIn(arena, Bytes(256, 3));
  Offloader states;
  states.Add("state", tensor);
  states.Offload({"state"}, kPinned);
  arena.Sleep();
  EXPECT_TRUE(Throws(kWrongState, {"is asleep"}, [&] { states.Reload({"state"}); }));
  arena.Wake();
  states.Reload({"state"});
  EXPECT_EQ(ToVector<std::uint8_t>(tensor), Bytes(256, 3));
  arena.Sleep();
  EXPECT_TRUE(IsAsleep(tensor));
}

TEST_P(Arenas, AReadOnlyTensorsHostCopyDoesNotOutliveADiscard) {
  const Arena arena(place_);
  const Tensor tensor = MakeIn(arena, Bytes(256, 3));
  Offloader states;
  states.Add("state", tensor, {.read_only = true});
  states.Offload({"state"}, kPinned);
  states.Reload({"state"});
  arena.Sleep({.discard = true});
  EXPECT_TRUE(Throws(kWrongState, {"is asleep"}, [&] { states.Offload({"state"}, kPinned); }));
  arena.Wake();
  states.Offload({"state"}, kPinned);
  EXPECT_EQ(ToVector<std::uint8_t>(tensor), Bytes(256, 0));
}

TEST_P(Arenas, ACallAndASleepThatMeetAreOneOfThemRefused) {
  const Arena arena(place_);
  const Tensor tensor = MakeIn(arena, Bytes(4096, 0));
  std::atomic<bool> stop = false;
  const auto unless_refused = [](const std::function<void()>& call) {
    try {
      call();
      return 1;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), kWrongState) << error.what();
      return 0;
    }
  };
  const std::jthread user([&] {
    while (!stop) {
      unless_refused([&] { MakeIn(arena, Bytes(4096, 1)).CopyFrom(tensor); });
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  });
  for (int sleeps = 0; sleeps < 200; arena.Wake()) {
    sleeps += unless_refused([&] { arena.Sleep({.discard = sleeps % 2 == 0}); });
  }
  stop = true;
}

TEST(Arena, ASleepWaitsForWorkThatNobodyDeclared) {
  SKIP_WITHOUT_SIMULATOR();
  const Arena arena(kGpu0);
  const Tensor tensor = MakeIn(arena, Bytes(16, 1));
  const Stream stream(kGpu0);
  void* pointer = tensor.data<void>();
  const Stalled stalled(stream);
  cuda::QueueMemset({0, stream.native_handle()}, pointer, 9, 16);
  EXPECT_TRUE(stalled.Blocks([&] { arena.Sleep(); }));
  arena.Wake();
  EXPECT_EQ(ToVector<std::uint8_t>(tensor), Bytes(16, 9));
}

TEST(Arena, ASleepThatThePinnedLimitRefusesChangesNothing) {
  SKIP_WITHOUT(kGpu0);
  const Arena arena(kGpu0);
  const Tensor tensor = MakeIn(arena, Bytes(4 * kMiB, 1));
  memory::SetLimit(kPinned, 3 * kMiB);
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"stays awake", "Out of memory on pinned"},
                     [&] { arena.Sleep(); }));
  EXPECT_FALSE(arena.asleep());
  EXPECT_EQ(tensor.Slice(0, 1).item<int>(), 1);
  memory::SetLimit(kPinned, 4 * kMiB);
  EXPECT_NO_THROW(arena.Sleep());
}

TEST(Arena, PinnedMemorySleepsWhereItIsAndCannotBeDiscarded) {
  const Arena arena(kPinned);
  const Tensor tensor = MakeIn(arena, Bytes(16, 1));
  EXPECT_TRUE(Throws(ErrorCode::kUnimplemented, {"cannot discard on pinned", "virtual memory"},
                     [&] { arena.Sleep({.discard = true}); }));
  arena.Sleep();
  EXPECT_TRUE(IsAsleep(tensor));
  arena.Wake();
  EXPECT_EQ(ToVector<std::uint8_t>(tensor), Bytes(16, 1));
}

TEST(Arena, AThousandLeaveTheProcessItsAddresses) {
  const std::size_t before = ProcessBytes("VmSize");
  std::vector<Tensor> tensors;
  while (tensors.size() < 1000) {
    const auto in_use = Arena(kCpu).Use();
    tensors.push_back(Empty({300 << 10}, DType::kUInt8, kCpu));
  }
  EXPECT_LE(ProcessBytes("VmSize"), before + 80'000 * kMiB);
}

TEST(Arena, LockedPagesAreDiscardedToo) {
  SKIP_UNDER_QEMU("ignores MADV_DONTNEED_LOCKED, and reports success");
  const Arena arena(kCpu);
  const Tensor tensor = MakeIn(arena, Bytes(16, 1));
  ASSERT_EQ(mlock2(tensor.data<void>(), 16, 0), 0);
  arena.Sleep({.discard = true});
  arena.Wake();
  EXPECT_EQ(ToVector<std::uint8_t>(tensor), Bytes(16, 0));
}

TEST(Arena, AStalePointerCannotSpoilTheZeros) {
  const Arena arena(kCpu);
  const Tensor tensor = MakeIn(arena, Bytes(16, 1));
  auto* stale = tensor.data<std::uint8_t>();
  arena.Sleep({.discard = true});
  *stale = 5;
  arena.Wake();
  EXPECT_EQ(ToVector<std::uint8_t>(tensor), Bytes(16, 0));
}

}  // namespace
}  // namespace paddle_lite::test
