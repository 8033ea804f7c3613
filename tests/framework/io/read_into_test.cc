// Filling the application's own tensors.
#include <numeric>
#include <random>

#include "tests/framework/io/files.h"
#include "tests/framework/io/other_files.h"
#include "tests/support/reference.h"

namespace paddle_lite::test {
namespace {

using enum DType;
using enum ErrorCode;
using Counts = std::vector<std::int64_t>;

// Element i of the storage is i.
struct NumberedView {
  std::int64_t first;
  Counts dims;
  Counts strides;

  std::string File() const {
    std::int64_t size = first + 1;
    for (std::size_t i = 0; i < dims.size(); ++i) size += (dims[i] - 1) * strides[i];
    std::vector<float> storage(size);
    std::iota(storage.begin(), storage.end(), 0.0F);
    return OldTorchFile(PickledView(first, dims, strides), storage);
  }

  // In row-major order, by plain indexing.
  std::vector<Real> Box(const Counts& offsets, const Counts& size) const {
    std::vector<Real> values = {static_cast<Real>(first)};
    for (std::size_t dim = 0; dim < dims.size(); ++dim) {
      std::vector<Real> longer;
      for (const Real value : values) {
        for (std::int64_t i = 0; i < size[dim]; ++i) {
          longer.push_back(value + static_cast<Real>((offsets[dim] + i) * strides[dim]));
        }
      }
      values = std::move(longer);
    }
    return values;
  }
};

// With its dimensions in any order, and with gaps, overlaps and broadcasts.
NumberedView RandomView(std::mt19937_64& random, std::int64_t most) {
  NumberedView view = {static_cast<std::int64_t>(random() % 5), {}, {}};
  for (const std::int64_t dim : RandomShape(random, most)) view.dims.push_back(dim + (dim == 0));
  std::vector<std::size_t> order(view.dims.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  view.strides.resize(order.size());
  std::int64_t span = 1;
  for (const std::size_t dim : order) {
    const std::int64_t far = span * view.dims[dim] < 500 ? span + 1500 : span;
    const std::int64_t choices[] = {span, span, span, span + 3, far, span / 2, 0};
    view.strides[dim] = choices[random() % std::size(choices)];
    span += (view.dims[dim] - 1) * view.strides[dim];
  }
  return view;
}

class ReadInto : public OnEachPlace {
 protected:
  CheckpointReader Open(const NumberedView& view) const {
    return CheckpointReader(folder_.Write("view", view.File()));
  }

  void CheckRandomBoxes(int rounds, std::int64_t most) {
    for (int round = 0; round < rounds; ++round) {
      const NumberedView view = RandomView(random_, most);
      Counts offsets;
      Counts size;
      for (const std::int64_t dim : view.dims) {
        const auto cut = [&] { return random_() % 2 * static_cast<std::int64_t>(random_() % 3); };
        offsets.push_back(std::min<std::int64_t>(dim, cut()));
        size.push_back(std::max<std::int64_t>(0, dim - offsets.back() - cut()));
      }
      const DType dtype = std::array{kFloat32, kFloat64, kBFloat16, kInt32}[random_() % 4];
      const Sample sample(size, dtype, place_, random_, /*dense=*/random_() % 3 == 0);
      Open(view).ReadInto({{"tensor", sample.tensor(), offsets}});
      ASSERT_EQ(sample.After(), ReferenceCast(view.Box(offsets, size), kFloat32, dtype))
          << Shape(view.dims) << Shape(view.strides) << " into " << dtype << sample.tensor().dims()
          << sample.tensor().strides();
    }
  }

  const TempFolder folder_;
  const Place place_ = GetParam();
  std::mt19937_64 random_{14};
};
INSTANTIATE_ON_EACH_PLACE(ReadInto);

TEST_P(ReadInto, AnyBoxOfAnyViewIntoAnyView) {
  CheckRandomBoxes(200, 300);
  if (is_gpu_place(place_)) memory::SetLimit(kPinned, 128 * kKiB);  // For many tiles.
  CheckRandomBoxes(8, is_gpu_place(place_) ? 50'000 : 400'000);
}

TEST_P(ReadInto, TransposesInTiles) {
  const NumberedView view = {1, {20'011, 67}, {1, 20'011}};
  const std::vector<Real> expected = view.Box({0, 0}, view.dims);
  EXPECT_EQ(ToVector<float>(Open(view).Read("tensor", place_)),
            std::vector<float>(expected.begin(), expected.end()));
}

TEST_P(ReadInto, NeedsNoRoomInThePlacesPool) {
  const NumberedView view = {0, {30, 20, 1}, {20, 1, 1}};
  const CheckpointReader reader = Open(view);
  const Tensor whole = Zeros({20, 40, 2}, kFloat64, place_);
  const Tensor rows = Zeros({30, 25, 1}, kFloat64, place_).Slice(0, 20, 1);
  const Tensor scattered = whole.Slice(5, 35, 1).Slice(1, 2, 2).Transpose(0, 1);
  const memory::Stats stats = memory::GetStats(place_);
  memory::SetLimit(place_, stats.reserved);
  std::vector<Tensor> rest;
  while (memory::Used(place_) + 32 * kKiB < stats.reserved) {
    rest.push_back(Empty({16 * kKiB}, kUInt8, place_));
  }
  reader.ReadInto({{"tensor", rows}, {"tensor", scattered}});
  memory::SetLimit(place_, stats.limit);
  const std::vector<Real> expected = view.Box({0, 0, 0}, view.dims);
  for (const Tensor& into : {rows, scattered}) {
    EXPECT_EQ(ToVector<double>(into), std::vector<double>(expected.begin(), expected.end()));
  }
}

TEST_P(ReadInto, ManyRequestsOnSeveralPlaces) {
  const Model model = {Random("a", "I16", {2, 3}), Random("b", "I16", {2, 3})};
  const CheckpointReader reader(WriteShards(folder_, model, 2));
  const Tensor here = Empty({2, 3}, kInt16, place_);
  const Tensor host = Empty({2, 3}, kInt16, kCpu);
  std::vector<std::size_t> seen;
  const auto note = [&](std::size_t done, std::size_t) { seen.push_back(done); };
  // As when a model's weights are tied, and the file has both.
  reader.ReadInto({{"b", here}, {"b", host}, {"a", here}}, {.progress = note});
  EXPECT_TRUE(Holds({{"a", here}}, {model[0]}, place_));
  EXPECT_TRUE(Holds({{"b", host}}, {model[1]}));
  EXPECT_TRUE(std::ranges::is_sorted(seen));
  EXPECT_EQ(seen.back(), 24);
}

TEST_P(ReadInto, ComesAfterPendingWork) {
  if (!is_gpu_place(place_) || !cuda_sim::IsLoaded()) GTEST_SKIP() << "needs a simulated device";
  const CheckpointReader reader = Open({1, {4}, {1}});
  for (const Place place : {kGpu0, kPinned}) {
    const Tensor into = Empty({4}, kFloat32, place);
    const Tensor source = Full({4}, 9, kFloat32, kGpu0);
    const Stream other(kGpu0);
    const Stalled stalled(other);
    into.CopyFromAsync(source, other);
    EXPECT_TRUE(stalled.Blocks([&] { reader.ReadInto({{"tensor", into}}); }));
    EXPECT_EQ(ToVector<float>(into), (std::vector<float>{1, 2, 3, 4}));
  }
}

TEST_P(ReadInto, ARefusalWritesNothing) {
  const CheckpointReader reader(
      folder_.Write("m", Encode({Random("w", "F32", {2, 3}), Random("z", "C64", {2, 3})})));
  const Tensor first = Zeros({2, 3}, kFloat32, place_);
  const Tensor other = Empty({2, 3}, kFloat32, place_);
  const auto refuses = [&](ErrorCode code, std::initializer_list<std::string_view> words,
                           const ReadRequest& request) {
    return Throws(code, words, [&] { reader.ReadInto({{"w", first}, request}); });
  };
  EXPECT_TRUE(refuses(kNotFound, {"'v'"}, {"v", other}));
  EXPECT_TRUE(refuses(kInvalidArgument, {"'w'", "[1, 3]", "offsets"}, {"w", other.Slice(0, 1)}));
  EXPECT_TRUE(refuses(kInvalidArgument, {"must be 2"}, {"w", other, {0}}));
  EXPECT_TRUE(refuses(kOutOfRange, {"at [0, 1]"}, {"w", other, {0, 1}}));
  EXPECT_TRUE(refuses(kOutOfRange, {"at [-1, 0]"}, {"w", other.Slice(0, 1), {-1, 0}}));
  EXPECT_TRUE(refuses(kOutOfRange, {"no box"}, {"w", other, {INT64_MAX, 0}}));
  EXPECT_TRUE(refuses(kInvalidArgument, {"overlap"}, {"w", first.Slice(1, 2), {0, 0}}));
  EXPECT_TRUE(refuses(kInvalidArgument, {"'z'", "complex64"}, {"z", other}));
  EXPECT_TRUE(refuses(kPreconditionNotMet, {"no memory"}, {"w", Tensor()}));
  EXPECT_TRUE(refuses(kPreconditionNotMet, {"read-only"}, {"w", reader.Map("w")}));
  EXPECT_TRUE(Throws(kInvalidArgument, {"dtype"}, [&] {
    reader.ReadInto({{"w", first}}, {.dtype = kFloat16});
  }));
  EXPECT_EQ(ToVector<float>(first), std::vector<float>(6));
}

}  // namespace
}  // namespace paddle_lite::test
