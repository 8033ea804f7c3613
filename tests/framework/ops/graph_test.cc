// What graphs do on every place. graph_device_test.cc has what is particular to CUDA.
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using Floats = std::vector<float>;

class GraphTest : public OnEachPlace {
 protected:
  Tensor Filled(const Shape& dims, float value) const {
    return Full(dims, value, DType::kFloat32, place_);
  }

  const Place place_ = GetParam();
};
INSTANTIATE_TEST_SUITE_P(, GraphTest, testing::Values(kCpu, kGpu0),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(GraphTest, RunsAtEachLaunchAndNotBefore) {
  const Stream stream(place_);
  const Tensor x = Filled({4, 4}, 1);
  int calls = 0;
  const Graph square = Graph::Capture(stream, [&] {
    ++calls;
    x.CopyFromAsync(Matmul(x, x, {.stream = stream}), stream);
  });
  EXPECT_EQ(ToVector<float>(x), Floats(16, 1));
  square.Launch();
  square.Launch();
  EXPECT_EQ(ToVector<float>(x), Floats(16, 64));
  x.Fill(2);
  square.Launch();
  const Tensor seen = x.Clone();
  square.Launch();
  EXPECT_EQ(ToVector<float>(seen), Floats(16, 16));
  EXPECT_EQ(calls, is_gpu_place(place_) ? 1 : 4);
}

TEST_P(GraphTest, HoldsCopiesFillsProductsAndIndices) {
  const Stream stream(place_);
  const Tensor input = PinEmpty({2}, DType::kFloat32);
  const Tensor output = PinEmpty({3, 2}, DType::kFloat32);
  const Tensor position = Zeros({1}, DType::kInt64, place_);
  const Tensor rows = Filled({3, 2}, 0);
  const Tensor half = Filled({}, 0.5);
  const Graph append = Graph::Capture(stream, [=, this] {
    const Tensor row = input.CopyToAsync(place_, stream).Unsqueeze(0);
    const Tensor fours = Full({2, 2}, 4, DType::kFloat8E5M2, place_, stream);
    const Tensor sums = Matmul(row.ToAsync(place_, DType::kFloat8E4M3, stream), fours,
                               {.stream = stream, .a_scale = half, .b_scale = half});
    IndexCopy(rows, position, Concat({sums.Slice(0, 1, 1), row.Slice(1, 2, 1)}, 1, stream), 0,
              stream);
    output.CopyFromAsync(rows, stream);
  });
  for (const int step : {2, 0}) {
    input.CopyFrom(FromVector<float>({1, 2.F + step}, kCpu));
    position.Fill(step);
    append.Launch();
  }
  EXPECT_EQ(ToVector<float>(output), Floats({3, 2, 0, 0, 5, 4}));
}

// So many that their table does not fit in a kernel's parameters.
TEST_P(GraphTest, ClipsManyTensors) {
  const Stream stream(place_);
  std::vector<Tensor> gradients(256);
  for (Tensor& gradient : gradients) gradient = Filled({1}, 0);
  Tensor norm;
  const Graph clip = Graph::Capture(
      stream, [&] { norm = ClipByGlobalNorm(gradients, 16, place_, {.stream = stream}); });
  for (const float value : {2, 8}) {
    for (const Tensor& gradient : gradients) gradient.Fill(value);
    clip.Launch();
    EXPECT_EQ(norm.item<float>(), 16 * value);
    EXPECT_NEAR(gradients.back().item<float>(), 1, 1e-5);
  }
}

TEST_P(GraphTest, ABadIndexFailsItsOwnLaunchAlone) {
  const Stream stream(place_);
  const Tensor table = FromVector<float>({5, 6}, place_);
  const Tensor index = Zeros({1}, DType::kInt32, place_);
  const Tensor out = Filled({2}, 0);
  const Graph look_up = Graph::Capture(stream, [=] {
    out.CopyFromAsync(IndexSelect(table, index, 0, stream).Expand({2}), stream);
    out.Slice(0, 1).CopyFromAsync(out.Slice(1, 2), stream);
  });
  const auto launch_with = [&](int value) {
    index.Fill(value);
    look_up.Launch();
    return out.Clone();
  };
  const Tensor first = launch_with(0);
  Tensor last;
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"index 9"}, [&] {
    const Tensor failed = launch_with(9);
    last = launch_with(1);
    ToVector<float>(failed);
  }));
  if (!is_gpu_place(place_)) last = launch_with(1);
  EXPECT_EQ(ToVector<float>(first), Floats({5, 5}));
  EXPECT_EQ(ToVector<float>(last), Floats({6, 6}));
}

TEST_P(GraphTest, TakesWeightsFromACache) {
  const TempFolder folder;
  const std::string path = folder.path() + "/model.safetensors";
  const std::vector<std::string> names = {"a", "b", "c", "d"};
  std::map<std::string, Tensor> stored;
  for (const std::string& name : names) stored[name] = Filled({8, 8}, name == "b" ? 2 : 1);
  SaveSafetensors(path, stored);
  // Two fit, so the capture has to evict and to upload.
  const WeightCache weights(CheckpointReader(path), place_, {.budget = 512, .pinned_budget = 1024});
  for (const std::string& name : names) weights.Get(name).Clone();
  const Stream stream(place_);
  const Tensor out = Filled({8, 8}, 0);
  const Graph product = Graph::Capture(
      stream, [=] { Matmul(weights.Get("a"), weights.Get("b"), {.out = out, .stream = stream}); });
  product.Launch();
  EXPECT_EQ(ToVector<float>(out), Floats(64, 16));
}

TEST_P(GraphTest, RefusesAnEmptyFunction) {
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"empty function"},
                     [&] { Graph::Capture(Stream(place_), nullptr); }));
}

}  // namespace
}  // namespace paddle_lite::test
