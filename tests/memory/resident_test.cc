// What a host pool keeps resident, with no limit set.
#include <algorithm>
#include <chrono>
#include <optional>
#include <random>
#include <thread>

#include "memory/pool/pool_registry.h"
#include "tests/support/qemu.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using memory::Alloc;
using memory::Allocation;
using memory::GetStats;

class Resident : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_ON_SIMULATOR();
    if (kSanitized) GTEST_SKIP() << "a sanitizer's own memory grows";
    SKIP_UNDER_QEMU("has memory of its own in the process");
    SetFlag("pinned_memory_backend", "pageable");
    memory::Release(kCpu);
    at_start_ = ProcessBytes("VmRSS");
  }

  std::size_t Growth() const { return std::max(ProcessBytes("VmRSS"), at_start_) - at_start_; }

  static Allocation Touched(std::size_t bytes, Place place = kCpu) {
    Allocation block = Alloc(place, bytes);
    for (std::size_t at = 0; at < bytes; at += 4096) static_cast<char*>(block.ptr())[at] = 1;
    return block;
  }

 private:
  std::size_t at_start_ = 0;
};

TEST_F(Resident, AGrowingBufferLeavesNoTrail) {
  std::optional<Allocation> buffer;
  std::vector<Allocation> kept;
  for (std::size_t step = 1; step <= 256; ++step) {
    buffer = Touched(step * 256 * kKiB);
    kept.push_back(Touched(300 * kKiB));
    ASSERT_LE(Growth(), 2 * memory::Used(kCpu) + 64 * kMiB) << step;
  }
}

TEST_F(Resident, LargeBlocksReuseTheMemoryOfSmallOnes) {
  std::vector<Allocation> blocks;
  for (const std::size_t bytes : {128 * kKiB, 4 * kMiB, 4 * kKiB, 4 * kMiB}) {
    std::ranges::shuffle(blocks, std::mt19937(1));
    blocks.clear();
    while (blocks.size() < kGiB / bytes) blocks.push_back(Touched(bytes));
    EXPECT_LE(Growth(), 1.2 * kGiB) << bytes;
  }
}

TEST_F(Resident, ReleaseReturnsTheRecordsToo) {
  {
    std::vector<Allocation> blocks;
    blocks.reserve(1'000'000);
    while (blocks.size() < blocks.capacity()) blocks.push_back(Touched(64));
    EXPECT_GE(Growth(), 150 * kMiB);
  }
  memory::Release(kCpu);
  EXPECT_LE(Growth(), 16 * kMiB);
}

std::ptrdiff_t CountMappings() { return std::ranges::count(ReadFile("/proc/self/maps"), '\n'); }

TEST_F(Resident, PageableBlocksShareTheirMappings) {
  memory::SetLimit(kPinned, 100 * kGiB);
  const std::ptrdiff_t before = CountMappings();
  std::vector<Allocation> blocks;
  while (blocks.size() < 65'000) blocks.push_back(Alloc(kPinned, kMiB + 4096));
  EXPECT_LE(CountMappings(), before + 100);
}

TEST_F(Resident, HolesSmallerThanAHugePageGoBackWithoutAMappingEach) {
  std::vector<std::optional<Allocation>> blocks(8000);
  for (auto& block : blocks) block = Touched(16 * kKiB);
  const std::ptrdiff_t before = CountMappings();
  for (std::size_t i = 0; i < blocks.size(); i += 2) blocks[i].reset();
  memory::Release(kCpu);
  EXPECT_LE(Growth(), 1.1 * memory::Used(kCpu));
  EXPECT_LE(CountMappings(), before + 100);
}

TEST_F(Resident, IdleMemoryGoesBackWithNoFurtherCall) {
  const Allocation kept = Touched(8 * kMiB);
  for (const Place place : {kCpu, kPinned}) Touched(256 * kMiB, place);
  EXPECT_GE(Growth(), 500 * kMiB);
  // Only a failure waits so long.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (Growth() > 16 * kMiB && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  EXPECT_LE(Growth(), 16 * kMiB);
  EXPECT_EQ(static_cast<const char*>(kept.ptr())[8 * kMiB - 4096], 1);
}

// A pool whose clock the test moves.
class IdleMemory : public testing::TestWithParam<Place> {
 protected:
  void SetUp() override {
    SetFlag("pinned_memory_backend", "pageable");
    memory::PoolOptions options = {.place = GetParam(), .limit = {kGiB, "the test's"}};
    if (is_cpu_place(GetParam())) {
      options.pages = memory::MakeCpuPages();
    } else {
      options.chunks = memory::MakePinnedAllocator();
    }
    options.now = []() noexcept { return now_; };
    pool_.emplace(std::move(options));
    pool_->SetDebugModes({.fill = true});  // It keeps the blocks out of the real pool's caches.
  }
  void TearDown() override { pool_->Release(); }

  void Use(std::initializer_list<std::size_t> sizes) {
    std::vector<memory::Block*> blocks;
    for (const std::size_t bytes : sizes) {
      memory::Request request = {.bytes = bytes};
      blocks.push_back(pool_->Allocate(request));
    }
    EXPECT_TRUE(pool_->CheckInvariants());
    for (memory::Block* block : blocks) pool_->Free(block);
  }
  void Tick(int count = 1) {
    for (; count > 0; --count) {
      now_ += memory::IdleClock::kTick;
      pool_->TickIdleClock([] {});
    }
  }

  static inline memory::IdleClock::Time now_;
  std::optional<memory::Pool> pool_;
};
INSTANTIATE_TEST_SUITE_P(, IdleMemory, testing::Values(kCpu, kPinned),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(IdleMemory, WhatALoopUsesStaysAndTheRestGoes) {
  Use({40 * kMiB, 24 * kMiB, 300 * kMiB});
  const std::size_t calls = pool_->GetStats().system_allocations;
  for (int step = 0; step < 10; ++step) {
    Use({40 * kMiB, 24 * kMiB});
    Tick();
  }
  EXPECT_EQ(pool_->GetStats().reserved, 64 * kMiB);
  EXPECT_EQ(pool_->GetStats().system_allocations, calls);
  Tick(2);
  EXPECT_EQ(pool_->GetStats().reserved, 0);
}

TEST_P(IdleMemory, ASlowLoopLosesItsMemoryOnlyOnce) {
  for (int step = 0; step < 6; ++step) {
    Use({100 * kMiB});
    Tick(20);
  }
  EXPECT_EQ(pool_->GetStats().system_allocations, 2);
  Tick(300);
  EXPECT_EQ(pool_->GetStats().reserved, 0);
}

TEST_P(IdleMemory, ALittleGrowthIsNoLoop) {
  for (const std::size_t bytes : {400 * kMiB, 100 * kMiB, 40 * kMiB}) {
    Use({bytes});
    Tick(2);
    EXPECT_EQ(pool_->GetStats().reserved, 0) << bytes;
    Tick(20);
  }
}

TEST_P(IdleMemory, OnlyAnAllocationGivesMemoryBackToCuda) {
  const bool from_cuda = CUDADeviceCount() > 0 && is_cuda_pinned_place(GetParam());
  SetFlag("pinned_memory_backend", from_cuda ? "cuda" : "pageable");
  Use({kMiB, 100 * kMiB});
  for (int round = 0; round < 2; ++round) {
    const CudaCalls calls("*");
    Tick(3);
    calls.Expect(0);
    EXPECT_EQ(pool_->GetStats().reserved >= 100 * kMiB, from_cuda);
    Use({kMiB});
  }
  EXPECT_LE(pool_->GetStats().reserved, 2 * kMiB);
}

}  // namespace
}  // namespace paddle_lite::test
