#include <atomic>
#include <barrier>
#include <cstring>
#include <random>
#include <set>
#include <thread>

#include "memory/pool/poison.h"
#include "memory/pool/pool_registry.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using memory::Alloc;
using memory::Allocation;
using memory::GetStats;

class Pools : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(Pools);

TEST_P(Pools, BlocksAreAlignedDisjointAndCounted) {
  const Place place = GetParam();
  std::mt19937 random(1);
  std::vector<Allocation> blocks;
  std::size_t asked = 0;
  for (int step = 0; step < 2000; ++step) {
    if (random() % 5 < 2 && !blocks.empty()) {
      std::swap(blocks[random() % blocks.size()], blocks.back());
      asked -= blocks.back().size();
      blocks.pop_back();
      continue;
    }
    Allocation block = Alloc(place, 1 + random() % (std::size_t{8} << random() % 18));
    ASSERT_EQ(Address(block.ptr()) % (is_gpu_place(place) ? 256 : 64), 0);
    for (const Allocation& other : blocks) {
      ASSERT_FALSE(ByteRange::Of(block.ptr(), block.size())
                       .Overlaps(ByteRange::Of(other.ptr(), other.size())));
    }
    asked += block.size();
    blocks.push_back(std::move(block));
  }
  const memory::Stats stats = GetStats(place);
  EXPECT_GE(stats.allocated, asked);
  EXPECT_LE(stats.allocated, asked + asked / 16 + 256 * blocks.size());
  EXPECT_GE(stats.reserved, stats.allocated);
  EXPECT_TRUE(memory::PoolOf(place).CheckInvariants());
  blocks.clear();
  EXPECT_EQ(memory::Release(place), stats.reserved);
  EXPECT_EQ(GetStats(place).reserved, 0);
}

TEST_P(Pools, FreedMemoryIsReusedWithoutTheSystem) {
  for (const std::size_t bytes : {std::size_t{100}, 300 * kKiB, 5 * kMiB}) {
    const void* first = Alloc(GetParam(), bytes).ptr();
    const std::size_t calls = GetStats(GetParam()).system_allocations;
    EXPECT_EQ(Alloc(GetParam(), bytes).ptr(), first);
    EXPECT_EQ(GetStats(GetParam()).system_allocations, calls);
  }
}

TEST_P(Pools, PeaksAreKeptUntilReset) {
  Alloc(GetParam(), 6 * kMiB);
  const Allocation kept = Alloc(GetParam(), 2 * kMiB);
  EXPECT_EQ(GetStats(GetParam()).peak_allocated, 6 * kMiB);
  memory::ResetPeaks(GetParam());
  EXPECT_EQ(GetStats(GetParam()).peak_allocated, 2 * kMiB);
}

TEST_P(Pools, EmptyTensorsTakeNothing) {
  const std::size_t calls = GetStats(GetParam()).system_allocations;
  std::vector<Tensor> tensors(1000);
  for (Tensor& tensor : tensors) tensor = Empty({0, 3}, DType::kFloat32, GetParam());
  EXPECT_EQ(GetStats(GetParam()).system_allocations, calls);
  EXPECT_EQ(Alloc(GetParam(), 0).ptr(), nullptr);
}

TEST_P(Pools, MovingHandsTheBlockOver) {
  Allocation first = Alloc(GetParam(), kMiB);
  void* pointer = first.ptr();
  Allocation second = Alloc(kCpu, 64);
  second = std::move(first);
  EXPECT_EQ(second.ptr(), pointer);
  EXPECT_EQ(second.place(), GetParam());
  EXPECT_EQ(memory::Used(kCpu), is_cpu_place(GetParam()) ? kMiB : 0);
}

TEST_P(Pools, TheCachesOfIdleAndFinishedThreadsAreDrained) {
  const Place place = GetParam();
  memory::SetLimit(place, 8 * kMiB);
  std::barrier meet(2);
  const std::jthread idle([&] {
    Alloc(place, 1000);
    meet.arrive_and_wait();
    meet.arrive_and_wait();
  });
  meet.arrive_and_wait();
  std::jthread([&] { Alloc(place, 2000); }).join();
  EXPECT_EQ(memory::Used(place), 0);
  EXPECT_NO_THROW(Alloc(place, 8 * kMiB));
  meet.arrive_and_wait();
}

TEST_P(Pools, WhatAnotherThreadFreedIsReusedCountedAndDrained) {
  const Place place = GetParam();
  memory::SetLimit(place, 8 * kMiB);
  std::vector<Allocation> blocks;
  const auto allocate = [&](int count) {
    for (int i = 0; i < count; ++i) blocks.push_back(Alloc(place, 64 * kKiB));
  };
  for (int round = 0; round < 4; ++round) {
    allocate(80);
    std::set<void*> distinct;
    for (const Allocation& block : blocks) distinct.insert(block.ptr());
    EXPECT_EQ(distinct.size(), 80);
    // ASan's gap after each host block takes it into the next size class.
    const bool gaps = memory::HasAddressSanitizer() && !is_gpu_place(place);
    EXPECT_EQ(memory::Used(place), kKiB * 80 * (gaps ? 68 : 64));
    std::jthread([&] { blocks.clear(); }).join();
    EXPECT_EQ(memory::Used(place), 0);
  }
  EXPECT_NO_THROW(Alloc(place, 8 * kMiB));
}

TEST(Pool, NoBlockHasTwoOwnersWhileCachesAreDrained) {
  std::atomic<bool> stop = false;
  const auto work = [&](int id) {
    std::mt19937 random(id);
    std::vector<Allocation> held;
    held.reserve(8);
    for (int i = 0; i < 8; ++i) held.push_back(Alloc(kCpu, 0));
    while (!stop) {
      Allocation& block = held[random() % held.size()];
      const auto* bytes = static_cast<const char*>(block.ptr());
      ASSERT_TRUE(block.size() == 0 || (bytes[0] == id && bytes[block.size() - 1] == id));
      block = Alloc(kCpu, 1 + random() % 512);
      std::memset(block.ptr(), id, block.size());
    }
  };
  const std::jthread first(work, 1);
  const std::jthread second(work, 2);
  while (memory::Used(kCpu) == 0) std::this_thread::yield();
  for (int i = 0; i < 20000; ++i) memory::Release(kCpu);
  stop = true;
}

TEST_P(Pools, InitAllocatedMemFillsEvenCachedBlocks) {
  const std::vector<std::uint8_t> zeros(100);
  FromVector(zeros, GetParam());
  SetFlag("init_allocated_mem", "true");
  for (int round = 0; round < 2; ++round) {
    const Tensor fresh = Empty({100}, DType::kUInt8, GetParam(), Stream(GetParam()));
    EXPECT_EQ(ToVector<std::uint8_t>(fresh), std::vector<std::uint8_t>(100, 0xFF));
    fresh.CopyFrom(FromVector(zeros, kCpu));
  }
}

TEST_P(Pools, UseSystemAllocatorKeepsNothingAndHoldsTheLimit) {
  const Place place = GetParam();
  const std::size_t calls = GetStats(place).system_allocations;
  SetFlag("use_system_allocator", "true");
  memory::SetLimit(place, kMiB);
  for (int i = 0; i < 5; ++i) {
    const Allocation block = Alloc(place, 768 * kKiB);
    EXPECT_EQ(GetStats(place).reserved, 768 * kKiB);
    EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {}, [&] { Alloc(place, 512 * kKiB); }));
  }
  EXPECT_EQ(GetStats(place).system_allocations, calls + 5);
  EXPECT_TRUE(is_gpu_place(place) || GetStats(place).reserved == 0);
}

TEST_P(Pools, CreepingSizesDoNotPileUp) {
  for (std::size_t bytes = 8 * kMiB; bytes <= 64 * kMiB; bytes += kMiB) Alloc(GetParam(), bytes);
  EXPECT_LE(GetStats(GetParam()).peak_reserved, 200 * kMiB);
}

TEST(Pool, TheGpuFractionIsReservedAtFirstUseAndIsNoLimit) {
  SKIP_WITHOUT(kGpu0);
  InFreshProcess([] {
    SetFlag("fraction_of_gpu_memory_to_use", "0.0625");
    const std::size_t share = GetStats(kGpu0).limit / 16;
    const Allocation small = Alloc(kGpu0, 100);
    const std::size_t ahead = GetStats(kGpu0).reserved;
    const Allocation large = Alloc(kGpu0, 20 * kMiB);
    EXPECT_EQ(GetStats(kGpu0).reserved, ahead);
    EXPECT_NEAR(ahead, share, share / 4.0);
    EXPECT_NO_THROW(Alloc(kGpu0, 2 * share));
  });
}

TEST(Allocation, MayStartEmpty) {
  const std::size_t before = memory::Used(kCpu);
  memory::Allocation block;
  EXPECT_TRUE(block.ptr() == nullptr && block.size() == 0);
  block = memory::Alloc(kCpu, 64);
  EXPECT_EQ(memory::Used(kCpu), before + 64);
  block = {};
  EXPECT_EQ(memory::Used(kCpu), before);
}

}  // namespace
}  // namespace paddle_lite::test
