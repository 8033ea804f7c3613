#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <set>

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

TEST(Views, SelectSplitSqueezeAndExpandReachTheRightElements) {
  using Longs = std::vector<std::int64_t>;
  const Tensor base = Empty({2, 3}, DType::kInt32, kCpu);
  EXPECT_EQ(Positions(base[-1], base), Longs({3, 4, 5}));
  EXPECT_EQ(Positions(base.Select(1, -1), base), Longs({1, 4}));
  EXPECT_EQ(base[1][2].dims(), Shape());
  const std::vector<Tensor> parts = base.Split({1, 0, -1}, 1);
  ASSERT_EQ(parts.size(), 3);
  EXPECT_EQ(parts[1].dims(), Shape({2, 0}));
  EXPECT_EQ(Positions(parts[2], base), Longs({1, 2, 4, 5}));
  EXPECT_EQ(base.Unsqueeze(-1).Unsqueeze(0).dims(), Shape({1, 2, 3, 1}));
  EXPECT_EQ(base.Unsqueeze(1).Unsqueeze(0).Squeeze().strides(), base.strides());
  EXPECT_EQ(Positions(parts[0].Expand({2, -1, 2}), base), Longs({0, 0, 3, 3, 0, 0, 3, 3}));
  EXPECT_EQ(Positions(base[1].AsStrided({2, 2}, {-3, 1}, 1), base), Longs({4, 5, 1, 2}));
}

TEST(Views, NoneLeavesItsStorage) {
  const Tensor row = Empty({2, 3}, DType::kInt32, kCpu)[1];
  const auto leaves = [&](const Shape& dims, const Shape& strides, std::int64_t offset) {
    return Throws(ErrorCode::kOutOfRange, {}, [&] { row.AsStrided(dims, strides, offset); });
  };
  EXPECT_EQ(row.AsStrided({6}, {1}, -3).offset(), 0);
  EXPECT_TRUE(leaves({4}, {1}, 0));
  EXPECT_TRUE(leaves({5}, {-1}, 0));
  EXPECT_TRUE(leaves({}, {}, 3));
  EXPECT_TRUE(leaves({1}, {1}, INT64_MAX));
  EXPECT_TRUE(leaves({1}, {1}, INT64_MIN));
  EXPECT_TRUE(leaves({3}, {INT64_MIN}, 0));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"no first element"},
                     [&] { row.Slice(1, 1).AsStrided({1}, {1}); }));
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"Index 3", "[3]"}, [&] { row[3]; }));
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"no dimension 0"}, [&] { row[0][0]; }));
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"-2 to 1"}, [&] { row.Unsqueeze(2); }));
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"too large"}, [&] { row.Expand({INT64_MAX, 3}); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"add up to 2"}, [&] { row.Split({1, 1}); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"more than"}, [&] {
    row.Split({INT64_MAX, INT64_MAX, 5});
  }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"may be -1"}, [&] { row.Split({-1, -1}); }));
  EXPECT_TRUE(
      Throws(ErrorCode::kPreconditionNotMet, {"no memory"}, [] { Tensor().AsStrided({1}, {1}); }));
}

TEST(Views, AnotherDTypeNeedsWholeAlignedElements) {
  const Tensor bytes = FromVector<std::uint8_t>({1, 0, 2, 0, 3, 0, 4, 1}, kCpu).Reshape({2, 4});
  EXPECT_EQ(ToVector<int>(bytes.Slice(2, 4, 1).View(DType::kInt16)), std::vector({2, 260}));
  EXPECT_EQ(bytes.View(DType::kInt32).View(DType::kUInt8).strides(), bytes.strides());
  const auto refused = [](const Tensor& tensor, const char* why) {
    return Throws(ErrorCode::kInvalidArgument, {why}, [&] { tensor.View(DType::kInt16); });
  };
  EXPECT_TRUE(refused(bytes.Slice(1, 3, 1), "not aligned to 2"));
  EXPECT_TRUE(refused(bytes.Slice(0, 3, 1), "3 bytes"));
  EXPECT_TRUE(refused(bytes.Transpose(0, 1), "not adjacent"));
  EXPECT_TRUE(refused(bytes.AsStrided({2, 2}, {3, 1}), "dimension 0"));
  EXPECT_TRUE(refused(bytes[0][0], "scalar"));
}

TEST(Views, SayWhereTheyLieInTheirStorage) {
  const Tensor base = Empty({5, 3}, DType::kInt32, kPinned);
  EXPECT_EQ(base[2].offset(), 24);
  EXPECT_EQ(base[2].capacity(), 60);
  EXPECT_TRUE(base[0].IsSharedWith(base[4].HostView()));
  EXPECT_FALSE(base.IsSharedWith(base.Clone()));
  EXPECT_FALSE(Tensor().IsSharedWith(Tensor()));
  EXPECT_EQ(Tensor().capacity(), 0);
  EXPECT_EQ(base.HostView().AsStrided({1}, {1}).View(DType::kUInt8).place(), kCpu);
}

TEST(Views, OfConstMemoryAreReadOnly) {
  static constexpr std::array<int, 2> kConstants = {7, 8};  // A write here would crash.
  const Tensor wrapped = Wrap(kConstants.data(), {2}, DType::kInt32, kCpu);
  EXPECT_EQ(wrapped[1].item<int>(), 8);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"read-only"},
                     [&] { wrapped.View(DType::kUInt8).Fill(0); }));
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"read-only"}, [&] { wrapped.data<int>(); }));
  int variable = 0;
  Wrap(&variable, {}, DType::kInt32, kCpu).Fill(3);
  EXPECT_EQ(variable, 3);
}

TEST(Views, MutableDataTakesARunTimeDType) {
  Tensor tensor;
  void* const data = tensor.mutable_data({2, 2}, kCpu, DType::kInt64);
  EXPECT_EQ(data, tensor.data<std::int64_t>());
  EXPECT_EQ(tensor.mutable_data(kCpu, DType::kFloat16), data);
  EXPECT_EQ(tensor.nbytes(), 8);
}

TEST(Views, AShapeIsMadeOfAnyIntegers) {
  const Shape expected = {2, 3};
  constexpr unsigned kPlain[] = {2, 3};
  EXPECT_EQ(Empty(std::vector<int>{2, 3}, DType::kBool, kCpu).dims(), expected);
  EXPECT_EQ(Shape(kPlain), expected);
  EXPECT_EQ(Shape(std::set<std::size_t>{3, 2}), expected);
  EXPECT_TRUE(
      Throws(ErrorCode::kInvalidArgument, {"at most 9"}, [] { Shape(std::array<int, 10>()); }));
  static_assert(!std::is_constructible_v<Shape, std::string>);
  static_assert(!std::is_constructible_v<Shape, std::vector<float>>);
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
