#include <algorithm>
#include <numeric>
#include <random>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

// Where each element is, in row-major order.
std::vector<std::int64_t> Positions(const Tensor& view, const Tensor& base) {
  std::vector<std::int64_t> positions;
  for (std::int64_t flat = 0; flat < view.numel(); ++flat) {
    std::int64_t position = view.data<int>() - base.data<int>();
    for (std::int64_t rest = flat, dim = view.rank() - 1; dim >= 0; --dim) {
      position += rest % view.dims()[dim] * view.strides()[dim];
      rest /= view.dims()[dim];
    }
    positions.push_back(position);
  }
  return positions;
}

// Whether any strides at all give `positions` under `dims`.
bool HasStrides(const std::vector<std::int64_t>& positions, const Shape& dims) {
  for (std::size_t flat = 0; flat < positions.size(); ++flat) {
    std::int64_t expected = positions[0];
    for (std::int64_t unit = 1, dim = dims.size() - 1; dim >= 0; unit *= dims[dim--]) {
      if (dims[dim] > 1) expected += flat / unit % dims[dim] * (positions[unit] - positions[0]);
    }
    if (positions[flat] != expected) return false;
  }
  return true;
}

TEST(Views, SliceMovesTheStart) {
  const Tensor base = Empty({5, 3, 4}, DType::kInt32, kCpu);
  EXPECT_EQ(base.Slice(1, 3).dims(), Shape({2, 3, 4}));
  EXPECT_EQ(base.Slice(1, 3).data<int>(), base.data<int>() + 12);
  EXPECT_EQ(Positions(base.Slice(4, 5).Slice(1, 2, -1), base),
            std::vector<std::int64_t>({49, 53, 57}));
  EXPECT_EQ(base.Slice(5, 5).numel(), 0);
}

TEST(Views, TransposeAndPermuteReorderStrides) {
  const Tensor base = Empty({2, 3, 4}, DType::kInt32, kCpu);
  EXPECT_EQ(base.Transpose(0, -1).strides(), Shape({1, 4, 12}));
  EXPECT_EQ(base.Permute({1, 2, 0}).dims(), Shape({3, 4, 2}));
  EXPECT_EQ(base.Permute({1, 2, 0}).strides(), Shape({4, 1, 12}));
  EXPECT_FALSE(base.Transpose(0, 1).is_contiguous());
  EXPECT_TRUE(base.Slice(0, 1).Transpose(0, 1).is_contiguous());
}

TEST(Views, ReshapeSucceedsExactlyWhenStridesExist) {
  std::mt19937 random(1);
  const Tensor base = Empty({4, 3, 2, 6}, DType::kInt32, kCpu);
  int views = 0;
  for (int round = 0; round < 1000; ++round) {
    std::vector<int> order = {0, 1, 2, 3};
    if (random() % 2 == 0) std::shuffle(order.begin(), order.end(), random);
    const int dim = random() % 4;
    const Tensor view =
        base.Slice(random() % base.dims()[dim], base.dims()[dim], dim).Permute(order);
    Shape dims;
    std::int64_t rest = view.numel();
    while (dims.size() < 4) {
      dims.push_back(std::gcd<std::int64_t>(rest, 1 + random() % 12));
      rest /= dims[dims.size() - 1];
    }
    dims.push_back(rest);
    const std::vector<std::int64_t> positions = Positions(view, base);
    if (HasStrides(positions, dims)) {
      ASSERT_EQ(Positions(view.Reshape(dims), base), positions);
      ++views;
    } else {
      ASSERT_TRUE(
          Throws(ErrorCode::kInvalidArgument, {"without a copy"}, [&] { view.Reshape(dims); }));
    }
  }
  EXPECT_GT(views, 100);
  EXPECT_LT(views, 900);
}

TEST(Views, BadArgumentsAreNamed) {
  const Tensor base = Empty({2, 3}, DType::kInt32, kCpu);
  EXPECT_EQ(base.Reshape({-1, 2}).dims(), Shape({3, 2}));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"[2, 3]", "[4, -1]"}, [&] {
    base.Reshape({4, -1});
  }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"only one"}, [&] { base.Reshape({-1, -1}); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"anything"}, [&] {
    base.Slice(0, 0).Reshape({0, -1});
  }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"twice"}, [&] { base.Permute({1, -1}); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"takes 2"}, [&] { base.Permute({0}); }));
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"end <= 2"}, [&] { base.Slice(1, 3); }));
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"no dimension 2"}, [&] { base.Transpose(0, 2); }));
}

}  // namespace
}  // namespace paddle_lite::test
