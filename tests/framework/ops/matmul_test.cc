#include <algorithm>
#include <climits>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using enum DType;
using enum ErrorCode;
using Dims = std::vector<std::int64_t>;
using Floats = std::vector<float>;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// The matrix of `dims` that broadcasts to matrix number `index` of `result`.
std::int64_t MatrixFor(std::int64_t index, const Shape& result, const Shape& dims) {
  std::int64_t matrix = 0;
  std::int64_t step = 1;
  for (int back = 3; back <= dims.size(); ++back) {
    const std::int64_t size = dims[dims.size() - back];
    matrix += index % result[result.size() - back] % size * step;
    index /= result[result.size() - back];
    step *= size;
  }
  return matrix;
}

// The float64 product, rounded once. Sums of small integers are exact in float32, in any order.
Floats Reference(const Tensor& a, const Tensor& b, const Shape& result) {
  const std::vector<double> left = ToVector<double>(a);
  const std::vector<double> right = ToVector<double>(b);
  const std::int64_t m = result[result.size() - 2];
  const std::int64_t n = result[result.size() - 1];
  const std::int64_t k = a.dims()[a.rank() - 1];
  Floats product(std::accumulate(result.begin(), result.end(), 1L, std::multiplies<>()));
  for (std::int64_t at = 0; at < std::ssize(product); ++at) {
    const double* x = left.data() + (MatrixFor(at / n / m, result, a.dims()) * m + at / n % m) * k;
    const double* y = right.data() + MatrixFor(at / n / m, result, b.dims()) * k * n;
    double sum = 0;
    for (std::int64_t i = 0; i < k; ++i) sum += x[i] * y[i * n + at % n];
    if (a.dtype() == kFloat16) sum = Float16(sum);
    if (a.dtype() == kBFloat16) sum = BFloat16(sum);
    product[at] = static_cast<float>(sum);
  }
  return product;
}

class MatmulTest : public OnEachPlace {
 protected:
  std::int64_t Below(std::int64_t bound) { return static_cast<std::int64_t>(random_()) % bound; }

  // NaNs under strides that may be permuted, padded, stepped or reversed, at an odd offset.
  Tensor Scattered(const Dims& dims, DType dtype) {
    std::vector<std::size_t> order(dims.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (Below(2) == 0) std::swap(order[0], order[1]);
    if (Below(4) == 0) std::shuffle(order.begin(), order.end(), random_);
    Dims strides(dims.size());
    std::int64_t span = Below(8) == 0 ? 2 : 1;
    std::int64_t first = 1;
    for (const std::size_t dim : order) {
      strides[dim] = Below(12) == 0 ? -span : span;
      const std::int64_t size = std::max<std::int64_t>(dims[dim], 1);
      if (strides[dim] < 0) first += (size - 1) * span;
      span *= size + (Below(4) == 0 ? 1 : 0);
    }
    const Tensor base = Full({span + 1}, kNaN, dtype, place_);
    return Wrap(static_cast<char*>(base.data<void>()) + first * SizeOf(dtype), dims, dtype, place_,
                {.strides = strides, .deleter = [base](void*) {}});
  }

  Tensor Integers(const Tensor& tensor) {
    Floats values(tensor.numel());
    for (float& value : values) value = static_cast<float>(Below(15) - 4);
    tensor.CopyFrom(FromVector(values, kCpu).Reshape(tensor.dims()));
    return tensor;
  }

  void ExpectProduct(const Dims& left, const Dims& right, const Dims& result, DType dtype) {
    const Tensor a = Integers(Scattered(left, dtype));
    const Tensor b = Integers(Scattered(right, dtype));
    const Tensor out = Scattered(result, dtype);
    SCOPED_TRACE(testing::Message() << dtype << a.dims() << a.strides() << " x " << b.dims()
                                    << b.strides() << " into " << out.strides());
    const Floats expected = Reference(a, b, result);
    const Tensor fresh = Matmul(a, b);
    EXPECT_TRUE(fresh.dims() == out.dims() && fresh.dtype() == dtype && fresh.is_contiguous());
    EXPECT_EQ(ToVector<float>(fresh), expected);
    EXPECT_EQ(Matmul(a, b, {.out = out}).data<void>(), out.data<void>());
    EXPECT_EQ(ToVector<float>(out), expected);
  }

  const Place place_ = GetParam();
  std::mt19937 random_{11};
};
INSTANTIATE_TEST_SUITE_P(, MatmulTest, testing::Values(kCpu, kGpu0),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(MatmulTest, RandomShapesStridesAndBroadcasts) {
  for (int round = 0; round < 400 && !HasFailure(); ++round) {
    const auto size = [&] { return Below(40) == 0 ? 0 : Below(3) == 0 ? 1 : 2 + Below(6); };
    const std::int64_t m = size(), n = size(), k = size();
    Dims left = {m, k}, right = {k, n}, result = {m, n};
    const std::int64_t left_rank = Below(4), right_rank = Below(4);
    for (int i = 0; i < std::max(left_rank, right_rank); ++i) {
      const std::int64_t batch = Below(40) == 0 ? 0 : 2 + Below(2);
      const std::int64_t x = i < left_rank && Below(4) != 0 ? batch : 1;
      const std::int64_t y = i < right_rank && Below(4) != 0 ? batch : 1;
      if (i < left_rank) left.insert(left.begin(), x);
      if (i < right_rank) right.insert(right.begin(), y);
      result.insert(result.begin(), x == 1 ? y : x);
    }
    ExpectProduct(left, right, result, std::array{kFloat32, kFloat16, kBFloat16}[round % 3]);
  }
}

TEST_P(MatmulTest, SeveralTilesAndBlocksAreRoundedOnce) {
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16}) {
    ExpectProduct({2, 531, 5}, {2, 5, 3}, {2, 531, 3}, dtype);
    ExpectProduct({3, 1100}, {1100, 600}, {3, 600}, dtype);
    ExpectProduct({270, 2}, {2, 290}, {270, 290}, dtype);
  }
}

TEST_P(MatmulTest, InputsThatRepeatElements) {
  const Tensor base = Integers(Empty({12}, kFloat32, place_));
  for (const Shape& strides : {Shape{0, 3, 1}, {0, 1, 1}, {1, 0, 1}, {0, 0, 0}}) {
    const Tensor a = Wrap(base.data<void>(), {2, 3, 3}, kFloat32, place_, {.strides = strides});
    EXPECT_EQ(ToVector<float>(Matmul(a, a)), Reference(a, a, a.dims())) << strides;
  }
}

TEST_P(MatmulTest, OutMayOverlapAnInput) {
  const Tensor all = Integers(Empty({9, 6}, kFloat32, place_));
  const Tensor other = Integers(Empty({6, 6}, kFloat32, place_));
  const Tensor top = all.Slice(0, 6);
  Floats expected = Reference(top, other, {6, 6});
  EXPECT_EQ(ToVector<float>(Matmul(top, other, {.out = top})), expected);
  expected = Reference(other, top, {6, 6});
  EXPECT_EQ(ToVector<float>(Matmul(other, top, {.out = all.Slice(3, 9)})), expected);
}

TEST_P(MatmulTest, TransposedAndPaddedLayoutsAreNotCopied) {
  const Tensor a = Zeros({600, 600}, kFloat32, place_).Slice(0, 590, 1).Transpose(0, 1);
  const Tensor b = Zeros({600, 4}, kFloat32, place_);
  const Tensor out = Empty({4, 590}, kFloat32, place_).Transpose(0, 1);
  memory::ResetPeaks(place_);
  const Tensor small = Zeros({1, 1}, kFloat32, place_);
  Matmul(small, small);
  const std::size_t peak = memory::GetStats(place_).peak_allocated;  // With cuBLAS's workspace.
  Matmul(a, b, {.out = out});
  EXPECT_LT(memory::GetStats(place_).peak_allocated, peak + a.nbytes() / 2);
}

TEST_P(MatmulTest, SixteenBitInputsGiveUnroundedFloat32) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    const Tensor a = Integers(Scattered({2, 3, 700}, dtype));
    const Tensor b = Integers(Scattered({700, 4}, dtype));
    const Floats exact = Reference(a.To(kFloat32), b, {2, 3, 4});
    ASSERT_NE(exact, Reference(a, b, {2, 3, 4}));
    EXPECT_EQ(ToVector<float>(Matmul(a, b, {.dtype = kFloat32})), exact);
    EXPECT_EQ(ToVector<float>(Matmul(a, b, {.out = Scattered({2, 3, 4}, kFloat32)})), exact);
  }
}

TEST_P(MatmulTest, Float8IsScaledByRowAndColumnAndRoundedOnce) {
  const Tensor a = Integers(Scattered({3, 40}, kFloat8E4M3));
  const Tensor b = Integers(Scattered({2, 40, 2}, kFloat8E5M2));
  const Floats rows = {0.5, 3, -1};
  const Floats columns = {0.25, 7};
  const Tensor a_scale = FromVector(rows, place_).Unsqueeze(1);
  const Tensor b_scale = FromVector(columns, place_).Unsqueeze(0);
  const Floats sums = Reference(a, b, {2, 3, 2});
  Floats by_both;
  Floats by_numbers;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    by_both.push_back(sums[i] * rows[i / 2 % 3] * columns[i % 2]);
    by_numbers.push_back(BFloat16(sums[i] * 3 * 7));
  }
  EXPECT_EQ(ToVector<float>(Matmul(a, b, {.a_scale = a_scale, .b_scale = b_scale})), by_both);
  const Tensor out = Scattered({2, 3, 2}, kBFloat16);
  Matmul(a, b, {.out = out, .a_scale = a_scale[1], .b_scale = b_scale[0][1]});
  EXPECT_EQ(ToVector<float>(out), by_numbers);

  // The first row of `out` has the scales of all of them.
  const Tensor shared = Full({3, 4096}, 2, kFloat32, place_);
  Matmul(Full({3, 1}, 1, kFloat8E4M3, place_), Full({1, 4096}, 1, kFloat8E4M3, place_),
         {.out = shared, .a_scale = shared.AsStrided({3, 1}, {1, 1}), .b_scale = a_scale[1]});
  EXPECT_TRUE(ToVector<float>(shared) == Floats(shared.numel(), 6));

  const auto refused = [&](const char* words, const Tensor& left, const MatmulOptions& options) {
    return Throws(ErrorCode::kInvalidArgument, {words}, [&] { Matmul(left, b, options); });
  };
  EXPECT_TRUE(refused("no b_scale", a, {.a_scale = a_scale}));
  EXPECT_TRUE(refused("shape [3, 1]", a, {.a_scale = b_scale, .b_scale = b_scale}));
  EXPECT_TRUE(refused("a is float32", a.To(kFloat32), {.a_scale = a_scale, .b_scale = b_scale}));
  EXPECT_TRUE(
      refused("dtype is int8", a, {.dtype = kInt8, .a_scale = a_scale, .b_scale = b_scale}));
  EXPECT_TRUE(refused("dtype option", a,
                      {.out = out, .dtype = kFloat32, .a_scale = a_scale, .b_scale = b_scale}));
}

TEST_P(MatmulTest, Refusals) {
  const Tensor a = Full({2, 3}, 1, kFloat32, place_);
  const Tensor b = a.Transpose(0, 1);
  const auto call = [](const Tensor& x, const Tensor& y, const MatmulOptions& options = {}) {
    return [=] { Matmul(x, y, options); };
  };
  const auto repeat = [&](const Shape& dims, const Shape& strides) {
    return Wrap(a.data<void>(), dims, kFloat32, place_, {.strides = strides});
  };
  EXPECT_TRUE(Throws(kInvalidArgument, {"[2, 3]", "3 columns", "2 rows"}, call(a, a)));
  EXPECT_TRUE(Throws(kInvalidArgument, {"[6]", "Reshape"}, call(a.Reshape({6}), b)));
  EXPECT_TRUE(Throws(kInvalidArgument, {"2 and 3", "broadcast"},
                     call(a.Reshape({2, 3, 1}), a.Reshape({3, 1, 2}))));
  EXPECT_TRUE(Throws(kInvalidArgument, {"b is float16", "float32"}, call(a, b.To(kFloat16))));
  EXPECT_TRUE(Throws(kUnimplemented, {"not float64"}, call(a.To(kFloat64), b.To(kFloat64))));
  EXPECT_TRUE(Throws(kInvalidArgument, {"b is pinned", "HostView"}, call(a, b.To(kPinned))));
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"a has no memory"}, call(Tensor(), b)));
  EXPECT_TRUE(Throws(kInvalidArgument, {"out has shape [2, 3]", "[2, 2]"}, call(a, b, {.out = a})));
  EXPECT_TRUE(Throws(kInvalidArgument, {"out is bfloat16"},
                     call(a, b, {.out = Empty({2, 2}, kBFloat16, place_)})));
  EXPECT_TRUE(
      Throws(kInvalidArgument, {"share memory"}, call(a, b, {.out = repeat({2, 2}, {0, 1})})));
  EXPECT_TRUE(Throws(kOutOfRange, {"2147483647"}, call(repeat({INT_MAX + 1L, 3}, {0, 1}), b)));
  EXPECT_TRUE(Throws(kOutOfRange, {"number of matrices"},
                     call(repeat({65536, 65536, 2, 3}, {0, 0, 3, 1}), b)));
  if (is_gpu_place(place_)) {
    EXPECT_TRUE(Throws(kInvalidArgument, {"b is on cpu", "cuda:0"}, call(a, b.To(kCpu))));
    EXPECT_TRUE(Throws(kInvalidArgument, {"cpu stream"}, call(a, b, {.stream = Stream(kCpu)})));
  }
  EXPECT_EQ(ToVector<float>(a), Floats(6, 1));
}

TEST(MatmulOrder, RunsOnItsStreamWithoutBlockingTheHost) {
  SKIP_WITHOUT_SIMULATOR();
  const Tensor a = Full({2, 2}, 3, kFloat32, kGpu0);
  const Stream stream(kGpu0);
  const Stalled stalled(stream);
  const Tensor square = Matmul(a, a, {.stream = stream});
  a.Fill(1);
  const Tensor sums = Matmul(square, a);
  EXPECT_TRUE(stalled.Blocks([&] { EXPECT_EQ(ToVector<float>(sums), Floats(4, 36)); }));
}

TEST(MatmulOrder, TakesAHostView) {
  const Tensor a = Full({2, 2}, 3, kFloat32, kPinned).HostView();
  EXPECT_EQ(ToVector<float>(Matmul(a, a)), Floats(4, 18));
}

TEST(MatmulWorkspace, ShrinksWithTheLimit) {
  SKIP_WITHOUT(kGpu0);
  memory::SetLimit(kGpu0, 4 * kMiB);
  const Tensor twos = Full({2, 2}, 2, DType::kFloat32, kGpu0);
  EXPECT_EQ(ToVector<float>(Matmul(twos, twos)), std::vector<float>(4, 8));
}

}  // namespace
}  // namespace paddle_lite::test
