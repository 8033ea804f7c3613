// What the threads' caches may hold, and what that does to the stats.
#include <algorithm>
#include <barrier>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <thread>

#include "memory/pool/pool_registry.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using memory::Alloc;
using memory::Allocation;
using memory::GetStats;

class Caches : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(Caches);

// Each thread fills its cache in turn, and then all hold their blocks at once. Nothing asks for the
// stats in between, which would note the peak.
TEST_P(Caches, ThePeakFallsShortByAtMostItsShareOfTheLimitOverAllThreads) {
  constexpr int kThreads = 8;
  constexpr std::size_t kLimit = 512 * kMiB;
  const Place place = GetParam();
  memory::SetLimit(place, kLimit);
  for (const auto& [bytes, count] : {std::pair{4 * kKiB, 100}, {64 * kKiB, 40}, {3 * kMiB, 2}}) {
    memory::ResetPeaks(place);
    std::mutex in_turn;
    std::barrier meet(kThreads);
    const auto hold = [&, bytes = bytes, count = count] {
      std::vector<Allocation> blocks;
      while (std::ssize(blocks) < count) blocks.push_back(Alloc(place, bytes));
      return blocks;
    };
    {
      std::vector<std::jthread> threads(kThreads);
      for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
          for (int round = 0; round < 3; ++round) {
            const std::lock_guard lock(in_turn);
            hold();
          }
          meet.arrive_and_wait();
          const std::vector<Allocation> blocks = hold();
          meet.arrive_and_wait();
        });
      }
    }
    const std::size_t peak = kThreads * bytes * count;
    EXPECT_GE(GetStats(place).peak_allocated + kLimit / 256, peak) << bytes;
    EXPECT_LE(GetStats(place).peak_allocated, peak + peak / 8) << bytes;
  }
}

TEST_P(Caches, RandomSizesPassBetweenThreadsAndAddUp) {
  const Place place = GetParam();
  memory::SetLimit(place, 256 * kMiB);
  std::vector<std::optional<Allocation>> blocks(600);
  for (unsigned round = 0; round < 6; ++round) {
    std::jthread([&] {
      std::mt19937 random(round);
      for (int step = 0; step < 2000; ++step) {
        const std::size_t bytes =
            random() % 20 == 0 ? (2 + random() % 4) * 256 * kKiB : (1 + random() % 4) * 256;
        blocks[random() % blocks.size()] = Alloc(place, bytes);
      }
      if (round % 2 == 1) std::ranges::for_each(blocks, [](auto& block) { block.reset(); });
    }).join();
    std::map<void*, std::size_t> live;
    std::size_t total = 0;
    for (const auto& block : blocks) {
      if (!block) continue;
      EXPECT_TRUE(live.emplace(block->ptr(), block->size()).second);
      total += block->size();
    }
    // ASan leaves a gap after each small block.
    EXPECT_NEAR(memory::Used(place), total, kSanitized ? 64 * live.size() : 0);
    EXPECT_TRUE(memory::PoolOf(place).CheckInvariants());
  }
}

TEST(LargeCache, CachedLargeBlocksDoNotMakeThePoolGrow) {
  for (int round = 0; round < 3; ++round) Alloc(kCpu, 16 * kMiB);
  const Allocation other = Alloc(kCpu, 12 * kMiB);
  EXPECT_EQ(GetStats(kCpu).reserved, 16 * kMiB);
}

}  // namespace
}  // namespace paddle_lite::test
