#include <cmath>
#include <numeric>
#include <set>

#include "framework/tensor/layout/overlap.h"
#include "platform/os/machine.h"
#include "tests/support/reference.h"

namespace paddle_lite::test {
namespace {

using enum DType;
using Ints = std::vector<int>;

testing::AssertionResult Copied(const Sample& dst, const Sample& src) {
  const Tensor& to = dst.tensor();
  const Tensor& from = src.tensor();
  const std::vector<Real> expected = ReferenceCast(src.Before(), from.dtype(), to.dtype());
  const std::vector<Real> after = dst.After();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (Same(after[i], expected[i])) continue;
    return testing::AssertionFailure()
           << "value " << i << " of " << to.dims() << ", from " << from.dtype() << from.strides()
           << " on " << from.place() << " to " << to.dtype() << to.strides() << " on "
           << to.place();
  }
  return testing::AssertionSuccess();
}

void CopyAtRandom(Place to, Place from, int rounds, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const std::vector<DType> dtypes = AllDTypes();
  for (int round = 0; round < rounds; ++round) {
    const Shape dims = RandomShape(random, 3000);
    const DType from_dtype = dtypes[random() % dtypes.size()];
    DType to_dtype = dtypes[random() % dtypes.size()];
    if (random() % 2 == 0 || !CanCast(to_dtype, from_dtype)) to_dtype = from_dtype;
    const Sample src(dims, from_dtype, from, random, random() % 4 == 0);
    const Sample dst(dims, to_dtype, to, random, random() % 4 == 0);
    if (random() % 2 == 0) {
      dst.tensor().CopyFrom(src.tensor());
    } else {
      const Stream stream(Exists(kGpu1)   ? CUDAPlace(static_cast<int>(random() % 2))
                          : Exists(kGpu0) ? kGpu0
                                          : kCpu);
      dst.tensor().CopyFromAsync(src.tensor(), stream);
    }
    ASSERT_TRUE(Copied(dst, src));
  }
}

// Copies a dense tensor of `dims`, seen through `order`, into a dense one.
void CheckPermuted(const Shape& dims, const Ints& order, DType to, DType from, Place to_place,
                   Place from_place) {
  std::mt19937_64 random(1);
  const Tensor layout = Empty(dims, kUInt8, kCpu).Permute(order);
  const Sample src(layout.dims(), layout.strides(), 0, from, from_place,
                   RandomBytes(layout.numel() * SizeOf(from), 2));
  const Sample dst(layout.dims(), to, to_place, random, /*dense=*/true);
  dst.tensor().CopyFrom(src.tensor());
  EXPECT_TRUE(Copied(dst, src));
}

class StridedCopies : public OnEachBackend {};
INSTANTIATE_ON_EACH_BACKEND(StridedCopies);

TEST_P(StridedCopies, RandomViewsMatchTheReference) { CopyAtRandom(place(), place(), 400, 1); }

TEST_P(StridedCopies, TransposesOfEveryWidthAndThinSides) {
  for (const DType dtype : {kUInt8, kInt16, kInt32, kInt64, kComplex128}) {
    for (const std::int64_t side : {2, 3, 4, 5, 16, 33, 150}) {
      CheckPermuted({2, side, 131}, {0, 2, 1}, dtype, dtype, place(), place());
      CheckPermuted({2, 131, side}, {0, 2, 1}, dtype, dtype, place(), place());
    }
  }
  CheckPermuted({300, 270}, {1, 0}, kBFloat16, kFloat32, place(), place());
  CheckPermuted({70, 90}, {1, 0}, kComplex64, kComplex128, place(), place());
  CheckPermuted({70, 90}, {1, 0}, kComplex128, kFloat8E8M0, place(), place());
  CheckPermuted({70, 90}, {1, 0}, kFloat8E4M3FNUZ, kFloat16, place(), place());
}

TEST_P(StridedCopies, SoDoThePathsForWorkPastTheCache) {
  if (is_gpu_place(place())) GTEST_SKIP() << "only the CPU has them";
  const std::size_t real = CacheBytes().exchange(0);
  CopyAtRandom(kCpu, kCpu, 300, 2);
  for (const auto& [to, from] : {std::pair{kInt32, kInt32},
                                 {kUInt8, kUInt8},
                                 {kBFloat16, kFloat32},
                                 {kFloat32, kFloat64},
                                 {kInt64, kInt8},
                                 {kComplex128, kComplex128},
                                 {kComplex64, kComplex128},
                                 {kComplex128, kInt8}}) {
    CheckPermuted({5003}, {0}, to, from, kCpu, kCpu);
    for (const std::int64_t rows : {3, 64, 67, 131, 300, 1030})
      CheckPermuted({rows, 70}, {1, 0}, to, from, kCpu, kCpu);
    // The destination's planes start on cache lines, but its rows do not.
    CheckPermuted({67, 64, 16}, {2, 1, 0}, to, from, kCpu, kCpu);
  }
  CacheBytes() = real;
}

TEST_P(StridedCopies, ABroadcastCanBeReadButNotWritten) {
  const Sample rows({3, 2}, {0, 1}, 0, kUInt8, place(), {5, 6});
  EXPECT_EQ(ToVector<int>(rows.tensor().Contiguous()), Ints({5, 6, 5, 6, 5, 6}));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"[0, 1]", "share memory"}, [&] {
    rows.tensor().CopyFrom(Zeros({3, 2}, kUInt8, kCpu));
  }));
  EXPECT_TRUE(
      Throws(ErrorCode::kInvalidArgument, {"share memory"}, [&] { rows.tensor().Fill(1); }));
}

TEST_P(StridedCopies, OverlappingViewsGiveTheRightResult) {
  const Tensor square = FromVector(Ints{1, 2, 3, 4, 5, 6, 7, 8, 9}, place()).Reshape({3, 3});
  square.CopyFrom(square);
  square.CopyFrom(square.Transpose(0, 1));
  EXPECT_EQ(ToVector<int>(square), Ints({1, 4, 7, 2, 5, 8, 3, 6, 9}));
  square.Slice(1, 3).CopyFromAsync(square.Slice(0, 2), Stream(place()));
  EXPECT_EQ(ToVector<int>(square), Ints({1, 4, 7, 1, 4, 7, 2, 5, 8}));
  square.Slice(0, 1, 1).CopyFrom(square.Slice(2, 3, 1));
  EXPECT_EQ(ToVector<int>(square), Ints({7, 4, 7, 7, 4, 7, 8, 5, 8}));
}

TEST_P(StridedCopies, CloneCopiesAndContiguousOnlyIfItMust) {
  const Tensor matrix = FromVector(Ints{1, 2, 3, 4}, place()).Reshape({2, 2});
  const Tensor clone = matrix.Clone(Stream(place()));
  const Tensor transposed = matrix.Transpose(0, 1).Contiguous();
  matrix.Contiguous().Fill(0);
  EXPECT_EQ(ToVector<int>(clone), Ints({1, 2, 3, 4}));
  EXPECT_EQ(ToVector<int>(transposed.Reshape({4})), Ints({1, 3, 2, 4}));
  EXPECT_EQ(ToVector<int>(matrix), Ints(4, 0));
}

TEST_P(StridedCopies, FillSetsJustTheView) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 8; ++round) {
    for (const DType dtype : AllDTypes()) {
      if (!CanCast(dtype, kFloat64)) continue;
      const Sample sample(RandomShape(random, 3000), dtype, place(), random);
      sample.tensor().Fill(7.3);
      EXPECT_EQ(sample.After(),
                ReferenceCast(std::vector<Real>(sample.tensor().numel(), 7.3), kFloat64, dtype));
    }
  }
}

TEST_P(StridedCopies, FillIsExactOrRefused) {
  EXPECT_EQ(Full({}, INT64_MAX - 1, kInt64, place()).item<std::int64_t>(), INT64_MAX - 1);
  EXPECT_EQ(Full({1}, UINT64_MAX - 1, kUInt64, place()).item<std::uint64_t>(), UINT64_MAX - 1);
  EXPECT_EQ(Full({1}, BFloat16(1.5), kFloat64, place()).item<double>(), 1.5);
  EXPECT_EQ(Full({1}, -INFINITY, kFloat16, place()).item<float>(), -INFINITY);
  const auto refused = [](Scalar value, DType dtype) {
    return Throws(ErrorCode::kOutOfRange, {ToString(dtype)},
                  [&] { Full({1}, value, dtype, place()); });
  };
  EXPECT_TRUE(refused(128, kInt8));
  EXPECT_TRUE(refused(-1, kUInt32));
  EXPECT_TRUE(refused(0x1p63, kInt64));
  EXPECT_TRUE(refused(NAN, kInt32));
  EXPECT_TRUE(refused(-1e9, kFloat16));
  EXPECT_TRUE(refused(500, kFloat8E4M3));
}

TEST(StridedCopy, RandomViewsCrossEveryPlacePair) {
  std::uint64_t seed = 0;
  for (const Place to : {kCpu, kPinned, kGpu0, kGpu1}) {
    for (const Place from : {kCpu, kPinned, kGpu0, kGpu1}) {
      if (Exists(to) && Exists(from)) CopyAtRandom(to, from, 40, ++seed);
    }
  }
}

// Past the cache, where threads and non-temporal stores take over. The source is its own index.
TEST(StridedCopy, LargeCopiesOnTheCpu) {
  SKIP_ON_SIMULATOR();
  SetFlag("paddle_num_threads", "3");
  for (const auto& [rows, columns] : {std::pair{2112, 2048}, {2111, 2051}, {3, 1'500'001}}) {
    const Tensor source = Empty({rows, columns}, kInt32, kCpu);
    std::iota(source.data<int>(), source.data<int>() + source.numel(), 0);
    for (const Tensor& view : {source, source.Transpose(0, 1), source.Slice(1, columns, 1)}) {
      const Tensor padded = Full({view.numel() + 2}, -1, kFloat32, kCpu);
      const std::int64_t start = rows == 2112 ? 0 : 1;
      padded.Slice(start, start + view.numel()).Reshape(view.dims()).CopyFrom(view);
      const Tensor same = view.Contiguous();
      const float* cast = padded.data<const float>() + start;
      const int* moved = same.data<const int>();
      const std::int64_t first = *view.data<const int>();
      const std::int64_t width = view.dims()[1];
      const std::int64_t step = view.strides()[1];
      std::int64_t wrong = 0;
      for (std::int64_t row = 0; row < view.dims()[0]; ++row) {
        std::int64_t expected = first + row * view.strides()[0];
        for (const int* end = moved + width; moved != end; expected += step) {
          wrong += (*cast++ != static_cast<float>(expected)) + (*moved++ != expected);
        }
      }
      EXPECT_EQ(wrong, 0) << view.dims() << view.strides();
      EXPECT_EQ(*cast, -1);
    }
  }
}

TEST(StridedCopy, TheNarrowerDTypeCrossesTheBusInBoundedPieces) {
  SKIP_WITHOUT(kGpu0);
  std::vector<std::int64_t> values(5 * kMiB / 2);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<std::int64_t>(i % 30011);
  const Tensor wide = FromVector(values, kCpu);
  // The wide side gets two narrow buffers of 4 MiB, and the narrow side needs none.
  const Tensor narrow = wide.To(kGpu0, kInt16);
  EXPECT_EQ(memory::GetStats(kGpu0).peak_allocated, 5 * kMiB);
  EXPECT_EQ(memory::GetStats(kPinned).peak_allocated, 8 * kMiB);
  memory::SetLimit(kPinned, 0);
  EXPECT_TRUE(ToVector<std::int64_t>(narrow) == values);
  EXPECT_EQ(memory::GetStats(kGpu0).peak_allocated, 5 * kMiB);
}

TEST(StridedCopy, AKernelNeedsAStreamOfItsDevice) {
  SKIP_WITHOUT(kGpu1);
  const Tensor tensor = Zeros({2}, kInt8, kGpu0);
  for (const Place place : {kCpu, kGpu1}) {
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"Pass a stream of cuda:0"},
                       [&] { tensor.Fill(1, Stream(place)); }));
  }
}

TEST(Overlap, LongInterleavedViewsAreToldApart) {
  const Tensor all = Empty({1 << 20}, kFloat32, kCpu);
  const Tensor even = all.Reshape({-1, 2}).Slice(0, 1, 1);
  EXPECT_FALSE(Overlap(even, all.Reshape({-1, 4}).Slice(1, 2, 1)));
  EXPECT_TRUE(Overlap(even, all.Reshape({-1, 4}).Slice(2, 3, 1)));
}

TEST(Overlap, AgreesWithCountingBytes) {
  std::mt19937_64 random(3);
  std::vector<std::uint64_t> memory(512);
  int overlapping = 0;
  for (int round = 0; round < 3000; ++round) {
    std::set<std::int64_t> bytes[2];
    Tensor views[2];
    for (const int side : {0, 1}) {
      const DType dtype = random() % 2 == 0 ? kInt16 : kInt32;
      const auto width = static_cast<std::int64_t>(SizeOf(dtype));
      const auto pick = [&](int from, int count) {
        return from + static_cast<std::int64_t>(random() % count);
      };
      const Shape dims = {pick(1, 4), pick(1, 4)};
      const Shape strides = {pick(-12, 25), pick(-3, 7)};
      const std::int64_t first = pick(200, 20);
      views[side] = Wrap(reinterpret_cast<char*>(memory.data()) + first * 4, dims, dtype, kCpu,
                         {.strides = strides});
      for (std::int64_t i = 0; i < dims[0] * dims[1] * width; ++i) {
        const std::int64_t element = i / width;
        bytes[side].insert(first * 4 + i % width +
                           width *
                               (element / dims[1] * strides[0] + element % dims[1] * strides[1]));
      }
      ASSERT_TRUE(bytes[side].size() == views[side].nbytes() || OverlapsItself(views[side]));
    }
    const bool shared = std::any_of(bytes[0].begin(), bytes[0].end(),
                                    [&](std::int64_t byte) { return bytes[1].contains(byte); });
    ASSERT_EQ(Overlap(views[0], views[1]), shared) << round;
    overlapping += shared ? 1 : 0;
  }
  EXPECT_GT(overlapping, 300);
}

}  // namespace
}  // namespace paddle_lite::test
