#include <algorithm>
#include <numeric>
#include <random>

#include "tests/support/reference.h"

namespace paddle_lite::test {
namespace {

using Indices = std::vector<std::int64_t>;

// Whatever has `dims`, as `outer` rows of dims[dim] slices of `inner` values.
struct SliceLayout {
  SliceLayout(const Shape& dims, int dim, DType dtype) : length(dims[dim]), inner(PartsIn(dtype)) {
    for (int i = 0; i < dim; ++i) outer *= dims[i];
    for (int i = dim + 1; i < dims.size(); ++i) inner *= dims[i];
  }
  std::int64_t At(std::int64_t row, std::int64_t slice) const {
    return (row * length + slice) * inner;
  }

  std::int64_t length;
  std::int64_t inner;
  std::int64_t outer = 1;
};

testing::AssertionResult AllSame(const std::vector<Real>& actual,
                                 const std::vector<Real>& expected) {
  if (std::ranges::equal(actual, expected, Same)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the values differ";
}

class IndexingTest : public OnEachPlace {
 protected:
  // As int32 or int64, adjacent or not.
  Tensor OnPlace(const Indices& indices) {
    const DType dtype = random_() % 2 == 0 ? DType::kInt32 : DType::kInt64;
    const std::int64_t step = 1 + random_() % 2;
    const Tensor tensor = Empty({std::ssize(indices), step}, dtype, place_).Select(0, 1);
    tensor.CopyFrom(FromVector(indices, kCpu));
    return tensor;
  }

  void CheckBothWays(const Shape& dims, int dim, DType dtype, bool dense) {
    SCOPED_TRACE(testing::Message() << dtype << dims << " along " << dim);
    Indices indices(1 + random_() % (dims[dim] + 2));
    for (std::int64_t& index : indices) index = random_() % dims[dim];
    // Only the host says which of a repeated index's slices wins.
    if (is_gpu_place(place_)) {
      std::ranges::sort(indices);
      indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
      std::ranges::shuffle(indices, random_);
    }
    Shape listed = dims;
    listed[dim] = std::ssize(indices);
    const Sample whole(dims, dtype, place_, random_, dense);
    const Sample slices(listed, dtype, place_, random_, dense);
    const SliceLayout in_whole(dims, dim, dtype);
    const SliceLayout in_slices(listed, dim, dtype);
    const std::vector<Real> old_whole = whole.Before();
    const std::vector<Real> old_slices = slices.Before();
    std::vector<Real> selected = old_slices;
    std::vector<Real> copied = old_whole;
    for (std::int64_t row = 0; row < in_whole.outer; ++row) {
      for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
        const std::int64_t there = in_whole.At(row, indices[i]);
        const std::int64_t here = in_slices.At(row, i);
        std::copy_n(&old_whole[there], in_whole.inner, &selected[here]);
        std::copy_n(&old_slices[here], in_whole.inner, &copied[there]);
      }
    }
    const Tensor result = IndexSelect(whole.tensor(), OnPlace(indices), dim);
    IndexCopy(whole.tensor(), OnPlace(indices), slices.tensor(), dim - dims.size());
    EXPECT_TRUE(AllSame(whole.After(), copied));
    ASSERT_TRUE(result.is_contiguous() && result.place() == place_);
    slices.tensor().CopyFrom(result);
    EXPECT_TRUE(AllSame(slices.After(), selected));
  }

  const Place place_ = GetParam();
  std::mt19937_64 random_{5};
};
INSTANTIATE_ON_EACH_PLACE(IndexingTest);

TEST_P(IndexingTest, AnyStridesAndDTypes) {
  const std::vector<DType> dtypes = AllDTypes();
  for (int round = 0; round < 150 && !HasFailure(); ++round) {
    const Shape dims = RandomShape(random_, 300);
    if (dims.empty() || std::ranges::count(dims, 0) > 0) continue;
    CheckBothWays(dims, random_() % dims.size(), dtypes[round % dtypes.size()], round % 3 == 0);
  }
}

TEST_P(IndexingTest, EnoughForSeveralThreads) {
  for (const Shape& dims : {Shape{4, 20'001}, Shape{20'001, 4}}) {
    for (const int dim : {0, 1}) CheckBothWays(dims, dim, DType::kFloat64, /*dense=*/true);
  }
}

TEST_P(IndexingTest, IndexCopyReadsOverlappingInputsFirst) {
  const Tensor values = FromVector<std::int64_t>({1, 2, 3, 0}, place_);
  IndexCopy(values, values, values);
  EXPECT_EQ(ToVector<int>(values), std::vector({0, 1, 2, 3}));
  IndexCopy(values, OnPlace({1, 2, 3}), values.Slice(0, 3));
  EXPECT_EQ(ToVector<int>(values), std::vector({0, 0, 1, 2}));
}

TEST_P(IndexingTest, AnIndexOutOfRangeIsAnErrorAndTouchesNothingElse) {
  for (const std::int64_t bad : {2L, -1L, INT64_MAX, INT64_MIN, 1L << 32}) {
    const Tensor all = FromVector({1, 2, 3, 4}, place_);
    const Tensor middle = all.Slice(1, 3);
    const Tensor indices = FromVector(Indices{0, bad}, place_);
    const std::string words = "index " + std::to_string(bad) + " for a dimension of 2";
    EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {words},
                       [&] { ToVector<int>(IndexSelect(middle, indices).Clone()); }));
    EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {words}, [&] {
      IndexCopy(middle, indices, FromVector({8, 9}, place_));
      ToVector<int>(middle);
    }));
    EXPECT_EQ(all[0].item<int>() + all[3].item<int>(), 5);
    if (is_gpu_place(place_)) middle.CopyFrom(FromVector({2, 3}, kCpu));
    EXPECT_EQ(ToVector<int>(all), std::vector({1, 2, 3, 4}));
  }
}

TEST_P(IndexingTest, ConcatJoinsAnyStrides) {
  const Tensor x = FromVector({1, 2, 3, 4}, place_).Reshape({2, 2});
  const std::vector<Tensor> parts = {x.Transpose(0, 1), x.Slice(0, 0, 1), x[0][0].Expand({2, 1})};
  EXPECT_EQ(ToVector<int>(Concat(parts, -1)), std::vector({1, 3, 1, 2, 4, 1}));
  EXPECT_EQ(ToVector<int>(Concat({x[1], x[0]}, 0, Stream(place_))), std::vector({3, 4, 1, 2}));
  EXPECT_FALSE(Concat({x}).IsSharedWith(x));
}

TEST_P(IndexingTest, BadArgumentsAreNamed) {
  using enum ErrorCode;
  const Tensor x = Zeros({2, 3}, DType::kFloat32, place_);
  const Tensor one = OnPlace({1});
  EXPECT_EQ(IndexSelect(x, OnPlace({}), 1).dims(), Shape({2, 0}));
  EXPECT_TRUE(Throws(kOutOfRange, {"is empty"}, [&] { IndexSelect(x.Slice(0, 0), one); }));
  EXPECT_TRUE(Throws(kOutOfRange, {"no dimension 2"}, [&] { IndexSelect(x, one, 2); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"float32", "int64"}, [&] { IndexSelect(x, x[0]); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"one dimension"}, [&] { IndexSelect(x, one[0]); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"need [1, 3]"}, [&] { IndexCopy(x, one, x); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"share memory"}, [&] {
    IndexCopy(x[0].Expand({2, 3}), one, x.Slice(0, 1));
  }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"at least one"}, [] { Concat({}); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"tensor 1", "[3]"}, [&] { Concat({x, x[0]}, 1); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"tensor 1 is int8"}, [&] {
    Concat({x, x.To(DType::kInt8)});
  }));
  if (is_gpu_place(place_)) {
    EXPECT_TRUE(Throws(kInvalidArgument, {"is on cpu"}, [&] { IndexSelect(x, one.To(kCpu)); }));
  }
}

class DeviceIndexTest : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(kGpu0);
    table_ = FromVector({1, 2}, kGpu0);
    good_ = FromVector({1}, kGpu0);
    bad_ = FromVector({2}, kGpu0);
  }
  static testing::AssertionResult IsFailed(const Tensor& tensor) {
    return Throws(ErrorCode::kOutOfRange, {"index 2"}, [&] { ToVector<int>(tensor); });
  }

  Tensor table_, good_, bad_;
};

TEST_F(DeviceIndexTest, OnlyWhatComesFromTheBadIndexFails) {
  const Tensor before = IndexSelect(table_, good_);
  const Tensor source = IndexSelect(table_, FromVector({0, 1}, kGpu0));
  const Tensor failed = IndexSelect(source, bad_);
  const Tensor sibling = IndexSelect(source, good_);
  const Tensor child = IndexSelect(Concat({failed, failed}), good_, 0, Stream(kGpu0));
  ContextStream(kGpu0).Wait();
  EXPECT_EQ(before.item<int>() + sibling.item<int>() + source[1].item<int>(), 6);
  EXPECT_TRUE(IsFailed(child));
  EXPECT_TRUE(IsFailed(failed));
  EXPECT_TRUE(IsFailed(failed));
}

TEST_F(DeviceIndexTest, WhoeverTookAPointerHearsOfItAtTheNextWait) {
  SKIP_WITHOUT_SIMULATOR();
  const Stream stream(kGpu0);
  const Stalled stalled(stream);
  EXPECT_FALSE(
      stalled.Blocks([&] { IndexSelect(table_, bad_, 0, stream).data<const int>(stream); }));
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"index 2"}, [&] { stream.Wait(); }));
  stream.Wait();
}

TEST_F(DeviceIndexTest, PrintingAnotherTensorDoesNotSwallowThatReport) {
  SKIP_WITHOUT_SIMULATOR();
  const Stream stream(kGpu0);
  const Stalled stalled(stream);
  IndexSelect(table_, bad_, 0, stream).data<const int>(stream);
  stalled.Resume();
  TimelineOf(stream)->Wait(kOpenTicket);
  EXPECT_TRUE(ToString(table_).starts_with("Tensor([1, 2]"));
  EXPECT_TRUE(IsFailed(table_));
  EXPECT_EQ(ToVector<int>(table_), std::vector({1, 2}));
}

TEST_F(DeviceIndexTest, ADroppedResultsFailureReachesNoLaterCall) {
  SKIP_WITHOUT_SIMULATOR();
  const Stream slow(kGpu0);
  const Stalled stalled(slow);
  IndexSelect(table_, bad_, 0, slow);
  std::vector<Tensor> results(3000);  // More than the first reports that a device is given.
  for (Tensor& result : results) result = IndexSelect(table_, good_);
  stalled.Resume();
  slow.Wait();
  for (const Tensor& result : results) ASSERT_EQ(result.item<int>(), 2);
}

TEST_F(DeviceIndexTest, ManyQueuedUpdatesOfOneTensorAskCudaNothing) {
  SKIP_WITHOUT_SIMULATOR();
  const Tensor value = FromVector({7}, kGpu0);
  const Stalled stalled(ContextStream(kGpu0));
  const CudaCalls polls("cudaEventQuery");
  for (int i = 0; i < 200; ++i) IndexCopy(table_, i == 100 ? bad_ : good_, value);
  polls.Expect(0);
  stalled.Resume();
  EXPECT_TRUE(IsFailed(table_));
}

}  // namespace
}  // namespace paddle_lite::test
