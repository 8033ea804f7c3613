// The allocator against a model that knows only which addresses are reserved and which are live.
#include "memory/pool/buddy_allocator.h"

#include <map>
#include <random>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using memory::Block;
using memory::BuddyAllocator;

class Model {
 public:
  struct Extent {
    std::size_t size;
    bool small;
  };

  // The holes, among the extents of one kind or of both.
  std::map<std::size_t, std::size_t> Holes(const bool* small) const {
    std::map<std::size_t, std::size_t> holes;
    for (const auto& [start, extent] : extents) {
      if (small != nullptr && extent.small != *small) continue;
      std::size_t at = start;
      const std::size_t end = start + extent.size;
      for (auto block = live.lower_bound(start); block != live.lower_bound(end); ++block) {
        if (block->first > at) holes[at] = block->first - at;
        at = block->first + block->second->size;
      }
      if (at < end) holes[at] = end - at;
    }
    return holes;
  }

  // Where the smallest hole that fits starts, the lowest among equals, or 0.
  std::size_t BestFit(std::size_t size, const bool* small) const {
    std::pair<std::size_t, std::size_t> best = {SIZE_MAX, 0};
    for (const auto& [start, length] : Holes(small)) {
      if (length >= size) best = std::min(best, {length, start});
    }
    return best.second;
  }

  std::size_t TakenBytes() const {
    std::size_t bytes = 0;
    for (const auto& [at, block] : live) bytes += block->size;
    return bytes;
  }

  std::map<std::size_t, Extent> extents;
  std::map<std::size_t, Block*> live;
};

// The addresses are never touched.
Region At(std::size_t address, std::size_t size) {
  return Region::Between(address, address + size);
}

std::size_t StartOf(const Block* block) { return block == nullptr ? 0 : Address(block->ptr); }

class BuddyModel : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(, BuddyModel, testing::Bool(),
                         [](const auto& run) { return run.param ? "Chunks" : "Ranges"; });

TEST_P(BuddyModel, RandomProgramsAgree) {
  const bool chunks = GetParam();
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    BuddyAllocator buddy;
    Model model;
    std::size_t top = kGiB;
    for (int step = 0; step < 600; ++step) {
      if (random() % 100 < 45 && !model.live.empty()) {
        Block* victim =
            model.live.extract(std::next(model.live.begin(), random() % model.live.size()))
                .mapped();
        buddy.Free(victim, victim->size);
        continue;
      }
      const std::size_t size = RoundUp(1 + random() % (std::size_t{64} << random() % 19), 64);
      const bool small = buddy.IsSmall(size);
      // Among chunks the rules narrow the choice, so set them aside.
      Block* fit = chunks ? buddy.FindIf(size, nullptr, true, [](const Block*) { return true; })
                          : buddy.BestFit(size, nullptr);
      const std::size_t expected = model.BestFit(size, chunks ? nullptr : &small);
      if (chunks && fit != nullptr) {
        const auto holes = model.Holes(nullptr);
        ASSERT_EQ(holes.at(StartOf(fit)), holes.at(expected));
      } else {
        ASSERT_EQ(StartOf(fit), expected);
      }
      if (fit == nullptr) {
        const std::size_t bytes = RoundUp(size, chunks ? kHugePage : 32 * kMiB);
        fit = buddy.Add(At(top, bytes), small, chunks);
        model.extents[std::exchange(top, top + bytes)] = {bytes, small};
      }
      const std::size_t offset = random() % 4 == 0 ? RoundDown((fit->size - size) / 2, 64) : 0;
      const std::size_t start = StartOf(fit) + offset;
      Block* block = model.live[start] = buddy.Take(fit, size, offset);
      ASSERT_TRUE(StartOf(block) == start && block->size == size);
      ASSERT_TRUE(buddy.CheckInvariants(model.TakenBytes())) << step;
    }
    for (const auto& [at, block] : model.live) buddy.Free(block, block->size);
    std::size_t whole = 0;
    buddy.VisitFree([&](const Block* block) { whole += block->IsWhole() ? 1 : 0; });
    EXPECT_EQ(whole, model.extents.size());
  }
}

TEST(BuddyAllocator, ASmallBlockNeverSettlesInAMuchLargerIdleChunk) {
  BuddyAllocator buddy;
  buddy.Add(At(kGiB, 256 * kMiB), /*small=*/false, /*chunk=*/true);
  EXPECT_EQ(buddy.BestFit(256, nullptr), nullptr);
  EXPECT_EQ(buddy.BestFit(4 * kMiB, nullptr), nullptr);
  buddy.Take(buddy.BestFit(64 * kMiB, nullptr), 64 * kMiB);
  EXPECT_EQ(buddy.BestFit(256, nullptr), nullptr);
  EXPECT_NE(buddy.BestFit(4 * kMiB, nullptr), nullptr);
}

TEST(BuddyAllocator, AMergedBlockIsReadyOnlyUpToItsFirstGap) {
  BuddyAllocator buddy;
  Block* range = buddy.Add(At(kGiB, 64 * kMiB), /*small=*/false, /*chunk=*/false);
  std::vector<Block*> blocks(3);
  for (Block*& block : blocks) block = buddy.Take(buddy.BestFit(kMiB, nullptr), kMiB);
  buddy.Free(blocks[2], kMiB);
  buddy.Free(blocks[1], kMiB / 2);
  buddy.Free(blocks[0], kMiB);
  EXPECT_TRUE(BuddyAllocator::IsReady(range, kMiB + kMiB / 2));
  EXPECT_FALSE(BuddyAllocator::IsReady(range, 2 * kMiB));
}

}  // namespace
}  // namespace paddle_lite::test
