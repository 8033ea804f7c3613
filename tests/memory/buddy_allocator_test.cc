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
  struct Chunk {
    std::size_t size;
    bool small;
  };

  void AddChunk(std::size_t at, Chunk chunk, bool joins) {
    reserved_ += chunk.size;
    for (auto& [start, before] : chunks_) {
      if (!joins || before.small || start + before.size != at) continue;
      before.size += chunk.size;
      return;
    }
    chunks_[at] = chunk;
  }

  // Whether [at, at + size) is reserved and holds nothing live.
  bool IsFree(std::size_t at, std::size_t size) const {
    for (const auto& [start, length] : Holes(nullptr)) {
      if (start <= at && at + size <= start + length) return true;
    }
    return false;
  }

  void Remove(std::size_t at, std::size_t size) {
    const auto [start, chunk] = *std::prev(chunks_.upper_bound(at));
    chunks_.erase(start);
    if (start < at) chunks_[start] = {at - start, chunk.small};
    const std::size_t rest = start + chunk.size - at - size;
    if (rest > 0) chunks_[at + size] = {rest, chunk.small};
    reserved_ -= size;
  }

  // The size of the smallest hole that fits, among the chunks of one kind or of both, or 0.
  std::size_t BestFit(std::size_t size, const bool* small) const {
    std::size_t best = 0;
    for (const auto& [start, length] : Holes(small)) {
      if (length >= size && (best == 0 || length < best)) best = length;
    }
    return best;
  }

  std::map<std::size_t, std::size_t> Holes(const bool* small) const {
    std::map<std::size_t, std::size_t> holes;
    for (const auto& [start, chunk] : chunks_) {
      if (small != nullptr && chunk.small != *small) continue;
      std::size_t at = start;
      const std::size_t end = start + chunk.size;
      for (auto block = live.lower_bound(start); block != live.lower_bound(end); ++block) {
        if (block->first > at) holes[at] = block->first - at;
        at = block->first + block->second->size;
      }
      if (at < end) holes[at] = end - at;
    }
    return holes;
  }

  std::size_t FreeBytes() const {
    std::size_t bytes = reserved_;
    for (const auto& [at, block] : live) bytes -= block->size;
    return bytes;
  }

  std::map<std::size_t, Block*> live;

 private:
  std::map<std::size_t, Chunk> chunks_;
  std::size_t reserved_ = 0;
};

class BuddyModel : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(, BuddyModel, testing::Bool(),
                         [](const auto& run) { return run.param ? "OneRange" : "Chunks"; });

TEST_P(BuddyModel, RandomProgramsAgree) {
  const bool one_range = GetParam();
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    BuddyAllocator buddy(one_range);
    Model model;
    std::size_t range_top = kGiB;  // The addresses are never touched.
    std::size_t apart_top = 1024 * kGiB;
    for (int step = 0; step < 800; ++step) {
      const unsigned action = random() % 100;
      if (action < 50) {
        const std::size_t size = RoundUp(1 + random() % (std::size_t{64} << random() % 19), 64);
        const bool small = buddy.IsSmall(size);
        // Outside the range the rules on chunks narrow the choice, so set them aside half the time.
        const bool anywhere = random() % 2 == 0;
        const bool exact = anywhere || one_range;
        const std::size_t best = model.BestFit(size, anywhere ? nullptr : &small);
        const auto holes = model.Holes(nullptr);
        Block* block = buddy.Allocate(size, nullptr, anywhere);
        if (block != nullptr) {
          ASSERT_TRUE(model.IsFree(Address(block->ptr), size));
          ASSERT_TRUE(!exact || holes.at(Address(block->ptr)) == best);
        } else {
          ASSERT_TRUE(!exact || best == 0);
          std::size_t& top = small ? apart_top : range_top;
          const std::size_t bytes = RoundUp(size, kHugePage);
          buddy.AddChunk({reinterpret_cast<std::byte*>(top), bytes}, size);
          model.AddChunk(top, {bytes, small}, one_range && !small);
          top += bytes;
          block = buddy.Allocate(size, nullptr);
          ASSERT_TRUE(block != nullptr && model.IsFree(Address(block->ptr), size));
        }
        ASSERT_EQ(block->size, size);
        model.live[Address(block->ptr)] = block;
      } else if (action < 97 && !model.live.empty()) {
        const auto victim = std::next(model.live.begin(), random() % model.live.size());
        buddy.Free(model.live.extract(victim).mapped());
      } else {
        for (const Region region : buddy.TakeIdle(1 + random() % (16 * kMiB))) {
          ASSERT_TRUE(model.IsFree(Address(region.ptr), region.size));
          model.Remove(Address(region.ptr), region.size);
        }
      }
      ASSERT_TRUE(buddy.CheckInvariants(model.FreeBytes())) << step;
    }
    for (const auto& [at, block] : std::exchange(model.live, {})) buddy.Free(block);
    for (const Region region : buddy.TakeIdle(SIZE_MAX)) {
      model.Remove(Address(region.ptr), region.size);
    }
    EXPECT_EQ(model.FreeBytes(), 0);
  }
}

TEST(BuddyAllocator, ASmallBlockNeverSettlesInAMuchLargerIdleChunk) {
  BuddyAllocator buddy(false);
  buddy.AddChunk({reinterpret_cast<std::byte*>(kGiB), 256 * kMiB}, 256 * kMiB);
  EXPECT_EQ(buddy.Allocate(256, nullptr), nullptr);
  EXPECT_EQ(buddy.Allocate(4 * kMiB, nullptr), nullptr);
  EXPECT_NE(buddy.Allocate(64 * kMiB, nullptr), nullptr);
  EXPECT_EQ(buddy.Allocate(256, nullptr), nullptr);
  EXPECT_NE(buddy.Allocate(4 * kMiB, nullptr), nullptr);
}

}  // namespace
}  // namespace paddle_lite::test
