// GlobalNorm and ClipByGlobalNorm over groups.
#include <algorithm>
#include <cmath>
#include <complex>
#include <random>

#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

using Floats = std::vector<float>;
using Tensors = std::vector<Tensor>;

constexpr double kOrders[] = {1, 2, INFINITY, 0.5, 3, 200};

class NormOverGroups : public testing::TestWithParam<PlaceKind> {
 protected:
  void SetUp() override {
    if (GetParam() == PlaceKind::kCUDA) {
      SKIP_WITHOUT(kGpu0);
    }
  }
  static void On(int ranks, const std::function<void(const ProcessGroup&, Place)>& body) {
    OnRanks(Exactly(ranks),
            [&](const ProcessGroup& world) { body(world, PlaceOfRank(GetParam(), world)); });
  }
};
INSTANTIATE_TEST_SUITE_P(, NormOverGroups, testing::Values(PlaceKind::kCPU, PlaceKind::kCUDA),
                         [](const auto& run) {
                           return run.param == PlaceKind::kCPU ? "cpu" : "cuda";
                         });

// This rank's row and column, of four ranks in a square.
std::vector<ProcessGroup> RowAndColumn(const ProcessGroup& world) {
  const int rank = world.rank();
  return {world.Subgroup({rank & 2, rank | 1}), world.Subgroup({rank & 1, rank | 2})};
}

Floats RandomValues(int seed) {
  std::mt19937 random(seed);
  Floats values(100 + seed);
  for (float& value : values) value = std::normal_distribution<float>(0, 1e10F)(random);
  return values;
}

TEST_P(NormOverGroups, RanksWithNothingTakePart) {
  On(3, [](const ProcessGroup& world, Place place) {
    const Tensors held[] = {
        {FromVector({3.0F, 4.0F}, place)}, {}, {Empty({0, 3}, DType::kFloat32, place)}};
    const Tensors& mine = held[world.rank()];
    EXPECT_EQ(GlobalNorm(mine, place, {.groups = {world}}).item<float>(), 5);
    EXPECT_EQ(GlobalNorm(mine, place, {.p = INFINITY, .groups = {world}}).item<float>(), 4);
    EXPECT_EQ(GlobalNorm({}, place, {.p = 3, .groups = {world}}).item<float>(), 0);
  });
}

TEST_P(NormOverGroups, ComplexElementsCountAsTheirModuli) {
  On(2, [](const ProcessGroup& world, Place place) {
    const Tensor mine = world.rank() == 0 ? FromVector<std::complex<float>>({{3, -4}}, place)
                                          : FromVector({-2.0F}, place);
    const Tensor shared = FromVector<std::complex<double>>({{-5, 12}}, place);
    const auto options = [&](double p) {
      return NormOptions{.p = p, .groups = {world}, .replicated = {shared}};
    };
    EXPECT_EQ(GlobalNorm({mine}, place, options(INFINITY)).item<float>(), 13);
    for (const double p : {2, 3}) {
      EXPECT_NEAR(GlobalNorm({mine}, place, options(p)).item<float>(),
                  std::pow(std::pow(5, p) + std::pow(2, p) + std::pow(13, p), 1 / p), 1e-5);
    }
    EXPECT_EQ(ClipByGlobalNorm({mine}, 10, place, options(1)).item<float>(), 20);
    EXPECT_LT(std::abs(shared.item<std::complex<double>>() - std::complex(-2.5, 6.0)), 1e-5);
  });
}

TEST_P(NormOverGroups, MatchesTheReferenceWithTheSameBitsOnAllRanks) {
  On(4, [](const ProcessGroup& world, Place place) {
    const std::vector<ProcessGroup> groups = RowAndColumn(world);
    const Tensor mine = FromVector(RandomValues(world.rank()), place);
    const Tensor copy = FromVector(RandomValues(4), place);
    const Stream stream(place);
    for (const double p : kOrders) {
      long double total = 0;
      for (int seed = 0; seed <= 4; ++seed) {
        for (const long double value : RandomValues(seed)) {
          total = std::isinf(p) ? std::max(total, std::abs(value))
                                : total + std::pow(std::abs(value), p);
        }
      }
      const auto expected = static_cast<double>(std::isinf(p) ? total : std::pow(total, 1.0L / p));
      const auto norm =
          GlobalNorm({mine}, place,
                     {.p = p, .groups = groups, .replicated = {copy}, .stream = stream})
              .item<float>();
      EXPECT_NEAR(norm, expected, 2e-7 * expected) << "p = " << p;
      const Tensor all = Empty({4}, DType::kFloat32, kCpu);
      world.AllGather(all, FromVector({norm}, kCpu));
      EXPECT_EQ(ToVector<float>(all), Floats(4, norm)) << "p = " << p;
    }
  });
}

TEST_P(NormOverGroups, NaNOnAnyRankReachesAllAndStopsClipping) {
  On(3, [](const ProcessGroup& world, Place place) {
    for (const double p : kOrders) {
      for (int bad = 0; bad < 3; ++bad) {
        const Tensor mine = FromVector({7.0F, world.rank() == bad ? NAN : INFINITY}, place);
        const Tensor norm = ClipByGlobalNorm({mine}, 1, place, {.p = p, .groups = {world}});
        EXPECT_TRUE(std::isnan(norm.item<float>())) << "p = " << p << ", rank " << bad;
        EXPECT_EQ(ToVector<float>(mine)[0], 7);
      }
    }
  });
}

TEST_P(NormOverGroups, ReplicasCountOnceAndAreClippedEverywhere) {
  On(4, [](const ProcessGroup& world, Place place) {
    const Tensor copy = FromVector({3.0F, 4.0F}, place);
    EXPECT_EQ(GlobalNorm({}, place, {.groups = {world}, .replicated = {copy}}).item<float>(), 5);
    const Tensor mine = FromVector({6.0F}, place);
    EXPECT_EQ(GlobalNorm({mine}, place, {.p = 1, .replicated = {copy}}).item<float>(), 13);
    const NormOptions options = {.groups = RowAndColumn(world), .replicated = {copy}};
    EXPECT_EQ(ClipByGlobalNorm({mine}, 6.5, place, options).item<float>(), 13);
    EXPECT_NEAR(mine.item<float>(), 3, 1e-6);
    EXPECT_NEAR(ToVector<float>(copy)[1], 2, 1e-6);
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"0 and 0 of `replicated`"},
                       [&] { ClipByGlobalNorm({copy}, 1, place, options); }));
  });
}

TEST_P(NormOverGroups, ARankThatSeveralGroupsReachCountsOnce) {
  On(4, [](const ProcessGroup& world, Place place) {
    const std::vector<ProcessGroup> grid = RowAndColumn(world);
    const Tensor mine = FromVector({static_cast<float>(1 << world.rank())}, place);
    const Tensor copy = FromVector({16.0F}, place);
    const std::vector<ProcessGroup> lists[] = {
        {grid[0], world}, {world, grid[1]}, {world, world}, {grid[0], grid[1], world}};
    for (const std::vector<ProcessGroup>& groups : lists) {
      const Tensor norm =
          GlobalNorm({mine}, place, {.p = 1, .groups = groups, .replicated = {copy}});
      EXPECT_EQ(norm.item<float>(), 31);
    }
  });
}

TEST_P(NormOverGroups, TotalsThatOverlapInPartAreRefused) {
  On(4, [](const ProcessGroup& world, Place place) {
    const int rank = world.rank();
    // After these two, the even ranks' total covers 0, 1 and 2, and the odd ranks' 0, 1 and 3.
    const ProcessGroup first = rank < 2 ? world.Subgroup({0, 1}) : world.Subgroup({rank});
    const ProcessGroup column = world.Subgroup({rank & 1, rank | 2});
    const Tensor mine = FromVector({8.0F}, place);
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"overlap in part", "grid"}, [&] {
      ClipByGlobalNorm({mine}, 1, place, {.groups = {first, column, world}});
    }));
    EXPECT_EQ(mine.item<float>(), 8);
  });
}

TEST_P(NormOverGroups, ARefusalReachesRanksThatShareNoGroupWithIt) {
  On(4, [](const ProcessGroup& world, Place place) {
    const NormOptions options = {.groups = RowAndColumn(world)};
    const Tensor mine = FromVector({1.0F}, place);
    for (int bad = 0; bad < 4; ++bad) {
      const bool me = world.rank() == bad;
      EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"int32"}, [&] {
        ClipByGlobalNorm({me ? FromVector({1}, place) : mine}, 1, place, options);
      }));
      EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"max_norm"},
                         [&] { ClipByGlobalNorm({mine}, me ? -1 : 1, place, options); }));
    }
    EXPECT_EQ(GlobalNorm({mine}, place, options).item<float>(), 2);
  });
}

TEST_P(NormOverGroups, RanksThatDisagreeAllGetAnError) {
  On(4, [](const ProcessGroup& world, Place place) {
    const bool odd = world.rank() == 3;
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"p = 2", "p = 3"}, [&] {
      GlobalNorm({}, place, {.p = odd ? 3.0 : 2.0, .groups = RowAndColumn(world)});
    }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"0 replicated", "1 replicated"}, [&] {
      GlobalNorm(
          {}, place,
          {.groups = RowAndColumn(world), .replicated = Tensors(odd, FromVector({1.0F}, place))});
    }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"GlobalNorm", "Barrier"}, [&] {
      if (odd) return world.Barrier();
      GlobalNorm({}, place, {.groups = {world}});
    }));
  });
}

TEST(NormOverGroupsOnADevice, TheHostDoesNotWait) {
  SKIP_WITHOUT_SIMULATOR();
  OnRanks(Exactly(2), [](const ProcessGroup& world) {
    const Place place = PlaceOfRank(PlaceKind::kCUDA, world);
    const Tensor mine = FromVector({3.0F + static_cast<float>(world.rank())}, place);
    const Stream stream(place);
    const NormOptions options = {.groups = {world}, .stream = stream};
    EXPECT_EQ(GlobalNorm({mine}, place, options).item<float>(), 5);  // Sets the group's device up.
    Tensor norm;
    EXPECT_FALSE(
        Stalled(stream).Blocks([&] { norm = ClipByGlobalNorm({mine}, 1, place, options); }));
    EXPECT_EQ(norm.item<float>(), 5);
  });
}

}  // namespace
}  // namespace paddle_lite::test
