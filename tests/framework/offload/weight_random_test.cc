// Threads use one cache in orders of every kind, while reads fail and the file is replaced.
#include <atomic>
#include <deque>
#include <filesystem>
#include <random>
#include <thread>

#include "tests/framework/offload/weight_files.h"

namespace paddle_lite::test {
namespace {

constexpr std::size_t kRandomWeights = 24;
constexpr std::size_t kLargestWeight = 512 * kKiB;  // Large enough to be mapped.
constexpr int kUsers = 3;

struct Outcomes {
  std::atomic<int> right = 0;
  std::atomic<int> failed_reads = 0;
  std::atomic<int> refused = 0;
};

// It holds at most two weights, and checks each as late as it can.
void UseAtRandom(const WeightFile& file, const WeightCache& cache, std::size_t budget,
                 std::uint32_t seed, Outcomes& outcomes) {
  std::mt19937 random(seed);
  const Stream stream(cache.place());
  const std::uint32_t jumps = random() % 3;  // Never, seldom or always.
  std::deque<std::pair<Tensor, std::size_t>> held;
  std::deque<std::pair<Tensor, std::size_t>> copies;
  std::size_t index = 0;
  for (int step = 0; step < 80; ++step) {
    const bool does_jump = jumps == 2 || (jumps == 1 && random() % 8 == 0);
    index = (does_jump ? random() : index + 1) % kRandomWeights;
    if (random() % 10 == 0) cache.Prefetch({StrCat(random() % kRandomWeights), StrCat(index)});
    try {
      held.emplace_back(cache.Get(StrCat(index)), index);
    } catch (const Error& error) {
      const bool has_no_room = error.code() == ErrorCode::kResourceExhausted;
      EXPECT_TRUE(has_no_room || error.error_number() == EIO) << error.what();
      EXPECT_TRUE(!has_no_room || budget < kLargestWeight * 2 * kUsers) << error.what();
      ++(has_no_room ? outcomes.refused : outcomes.failed_reads);
    }
    EXPECT_LE(cache.stats().bytes, budget);
    for (const std::size_t keep = random() % 2; held.size() > keep; held.pop_front()) {
      // On a device the copy is still to run when the weight is dropped.
      copies.emplace_back(held.front().first.CopyToAsync(kPinned, stream), held.front().second);
    }
    for (; copies.size() > 4; copies.pop_front()) {
      EXPECT_TRUE(file.Has(copies.front().first, copies.front().second));
      ++outcomes.right;
    }
  }
}

class RandomWeightUse : public OnCpuAndDevice {};
INSTANTIATE_ON_CPU_AND_DEVICE(RandomWeightUse);

TEST_P(RandomWeightUse, NeverPassesTheBudgetOrGivesAWrongByte) {
  Outcomes outcomes;
  for (std::uint32_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<std::size_t> sizes(kRandomWeights);
    for (std::size_t i = 0; i < kRandomWeights; ++i) {
      sizes[i] = i % 3 == 0 ? kLargestWeight / 4 : 4 * (random() % (kLargestWeight / 4));
    }
    const WeightFile file(sizes);
    const WeightFile other(sizes);
    const WeightCacheOptions options = {.budget = (1 + seed % 6 * 3 / 2) * kLargestWeight,
                                        .pinned_budget = seed % 3 * 3 * kLargestWeight,
                                        .map = seed % 4 == 0};
    const WeightCache cache = file.Cache(place_, options);
    if (seed % 5 == 1) EvictFromPageCache(file.path);
    memory::ResetPeaks(place_);
    const std::size_t used = memory::Used(place_);
    {
      const FailingReads failing([&](std::size_t) { return random() % 12 == 0; });
      std::vector<std::jthread> users;
      for (std::uint32_t user = 0; user <= seed % kUsers; ++user) {
        users.emplace_back(
            [&, user] { UseAtRandom(file, cache, options.budget, 10 * seed + user, outcomes); });
      }
      ASSERT_TRUE(Eventually([&] { return cache.stats().gets > 5; }));
      std::filesystem::rename(other.path, file.path);
    }
    EXPECT_LE(cache.stats().peak_bytes, options.budget);
    EXPECT_LE(cache.stats().pinned_bytes, options.pinned_budget);
    // The pool's own count, which has small blocks rounded up.
    EXPECT_LE(memory::GetStats(place_).peak_allocated - used, options.budget * 17 / 16);
  }
  EXPECT_GT(outcomes.right, 1000);
  EXPECT_GT(outcomes.failed_reads, 0);
  EXPECT_GT(outcomes.refused, 0);
}

}  // namespace
}  // namespace paddle_lite::test
