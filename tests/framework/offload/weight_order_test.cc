// What a WeightCache learns from the order of use, seen in what it fetches and what it misses.
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/framework/offload/weight_files.h"

namespace paddle_lite::test {
namespace {

using Order = std::vector<std::size_t>;
constexpr std::size_t kUnit = 256;

Order Counting(std::size_t begin, std::size_t end) {
  Order order(end - begin);
  std::iota(order.begin(), order.end(), begin);
  return order;
}

struct Cost {
  std::size_t fetches;
  std::size_t misses;
};

// Weights of one size, and room for some of them.
class Walker {
 public:
  Walker(std::size_t weights, std::size_t room)
      : file_(weights, kUnit), cache_(file_.Cache(kCpu, {.budget = room * kUnit})) {}

  const WeightCache& cache() const { return cache_; }

  Cost Walk(const Order& order, int passes = 1) const {
    const WeightCacheStats before = cache_.stats();
    for (int pass = 0; pass < passes; ++pass) {
      for (const std::size_t i : order) EXPECT_TRUE(file_.Has(cache_.Get(StrCat(i)), i));
    }
    const WeightCacheStats after = cache_.stats();
    return {(after.fetched_bytes - before.fetched_bytes) / kUnit, after.misses - before.misses};
  }

 private:
  WeightFile file_;
  WeightCache cache_;
};

// No cache fetches fewer than weights - room a pass. Reading ahead takes an eighth of the room.
TEST(WeightOrder, ALoopIsReadAheadFromItsSecondPassAndKeepsWhatFits) {
  for (const auto& [weights, room] : {std::pair(16, 8), {40, 3}, {400, 96}, {400, 320}}) {
    Order order = Counting(0, weights);
    std::ranges::shuffle(order, std::mt19937(weights));
    const Walker walker(weights, room);
    EXPECT_EQ(walker.Walk(order).misses, weights);
    const Cost cost = walker.Walk(order, 10);
    EXPECT_LE(cost.misses, 1) << weights << " " << room;
    EXPECT_LE(cost.fetches, 10 * (weights - room + room / 8 + 3)) << weights << " " << room;
  }
}

TEST(WeightOrder, TheWeightsThatStayLieEvenlyApart) {
  const Walker walker(400, 200);
  walker.Walk(Counting(0, 400), 3);
  // Of each 100, about 57 are fetched, and up to 25 of those earlier.
  for (std::size_t first = 0; first < 400; first += 100) {
    EXPECT_GE(walker.Walk(Counting(first, first + 100)).fetches, 25) << first;
  }
}

TEST(WeightOrder, NothingIsFetchedTwiceIfAllFits) {
  EXPECT_EQ(Walker(100, 100).Walk(Counting(0, 100), 3).fetches, 100);
}

TEST(WeightOrder, WeightsThatComeTwiceInAPassAreFollowed) {
  Order tied = Counting(0, 100);
  tied.push_back(0);
  Order doubled;
  for (std::size_t i = 0; i < 200; ++i) doubled.push_back(i / 2);
  Order there_and_back = Counting(0, 100);
  for (std::size_t i = 100; i-- > 0;) there_and_back.push_back(i);
  for (const Order& order : {tied, doubled, there_and_back}) {
    const Walker walker(100, 32);
    walker.Walk(order, 4);
    const Cost cost = walker.Walk(order, 5);
    EXPECT_EQ(cost.misses, 0) << order[101 % order.size()];
    EXPECT_LE(cost.fetches, 5 * (order == there_and_back ? 170 : 76));
  }
}

TEST(WeightOrder, AnEncoderMakesWayForTheDecodersLoop) {
  const Walker walker(200, 104);
  for (const int steps : {6, 9, 7}) {
    const Cost encoding = walker.Walk(Counting(0, 100));
    EXPECT_TRUE(steps == 6 || encoding.misses <= 2) << encoding.misses;
    walker.Walk(Counting(100, 200), 3);
    // It may read the encoder ahead where the last loop ended.
    EXPECT_LE(walker.Walk(Counting(100, 200), steps).fetches, steps == 6 ? 0 : 50);
  }
}

TEST(WeightOrder, WithNoOrderWhatIsUsedMostStays) {
  std::vector<double> shares;
  for (int i = 1; i <= 200; ++i) shares.push_back(1.0 / i);
  std::mt19937 random(1);
  std::discrete_distribution<std::size_t> pick(shares.begin(), shares.end());
  Order order(6000);
  std::ranges::generate(order, [&] { return pick(random); });
  const Walker walker(200, 40);
  walker.Walk({order.begin(), order.begin() + 3000});
  const Order later(order.begin() + 3000, order.end());
  // A cache that knew the shares would fetch the rare ones alone.
  const auto rare = std::ranges::count_if(later, [](std::size_t i) { return i >= 39; });
  EXPECT_LE(walker.Walk(later).fetches, rare * 13 / 10);
}

TEST(WeightOrder, ANewOrderInEachPassWastesFewReads) {
  const Walker walker(1000, 500);
  Order order = Counting(0, 1000);
  for (int pass = 0; pass < 3; ++pass) {
    std::ranges::shuffle(order, std::mt19937(pass));
    EXPECT_LE(walker.Walk(order).fetches, 1100) << pass;
  }
}

// 8 layers, each of 5 weights that every token uses, and 16 experts of 3 of which it uses 2.
TEST(WeightOrder, ARoutersHintsAreFetchedAndTheSharedWeightsStay) {
  constexpr std::size_t kLayer = 5 + 16 * 3;
  const Walker walker(8 * kLayer, 100);
  std::mt19937 random(2);
  std::size_t expert_fetches = 0;
  for (int token = 0; token < 40; ++token) {
    for (std::size_t first = 0; first < 8 * kLayer; first += kLayer) {
      const Cost shared = walker.Walk(Counting(first, first + 5));
      Order chosen;
      std::vector<std::string> names;
      for (const std::size_t expert : {random() % 8, 8 + random() % 8}) {
        for (std::size_t i = 0; i < 3; ++i) {
          names.push_back(StrCat(chosen.emplace_back(first + 5 + 3 * expert + i)));
        }
      }
      walker.cache().Prefetch(names);
      const Cost experts = walker.Walk(chosen);
      if (token < 20) continue;
      EXPECT_EQ(shared.misses, 0);
      EXPECT_EQ(experts.misses, 0);
      expert_fetches += shared.fetches + experts.fetches;
    }
  }
  EXPECT_LE(expert_fetches, 20 * 8 * 6);
}

TEST(WeightOrder, HintsBeyondTheBudgetWaitTheirTurnAndUnusedOnesLapse) {
  const Walker walker(300, 10);
  std::vector<std::string> names;
  for (const std::size_t i : Counting(0, 200)) names.push_back(StrCat(i));
  walker.cache().Prefetch(names);
  EXPECT_EQ(walker.Walk(Counting(0, 100)).misses, 0);
  walker.Walk(Counting(200, 300), 3);
  EXPECT_EQ(walker.Walk(Counting(200, 300)).misses, 0);
}

}  // namespace
}  // namespace paddle_lite::test
