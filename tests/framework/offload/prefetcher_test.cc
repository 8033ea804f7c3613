#include <optional>
#include <random>

#include "framework/tensor/storage/tensor_access.h"
#include "platform/base/text.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Kinds = std::vector<std::string>;
constexpr std::size_t kLayerBytes = 1024;

// Pinned layers of one tensor each, named "0", "1" and so on.
struct Model {
  Model(int count, Place home, bool read_only) {
    for (int i = 0; i < count; ++i) {
      kinds.push_back(StrCat(i));
      weights.push_back(FromVector(RandomBytes(kLayerBytes, i), kPinned));
      states.Add(kinds[i], weights[i], {.read_only = read_only, .home = home});
    }
  }
  int CountOn(Place place) const {
    return static_cast<int>(
        std::ranges::count_if(weights, [&](const Tensor& t) { return t.place() == place; }));
  }

  Offloader states;
  Kinds kinds;
  std::vector<Tensor> weights;
};

class PrefetcherTest : public OnEachPlace {
 protected:
  const Place home_ = GetParam();
};
INSTANTIATE_TEST_SUITE_P(, PrefetcherTest, testing::Values(kCpu, kGpu0),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(PrefetcherTest, StaysWithinItsBudgetAndStartsAgain) {
  const Model model(5, home_, /*read_only=*/true);
  Prefetcher walk(model.states, model.kinds, 4 * kLayerBytes - 1);
  for (int pass = 0; pass < 2; ++pass) {
    for (int i = 0; i < 5; ++i) {
      ASSERT_EQ(walk.Next(), i);
      EXPECT_EQ(model.weights[i].place(), home_);
      EXPECT_EQ(model.CountOn(home_), std::min(3, 5 - i));
      EXPECT_LE(memory::Used(home_), 4 * kLayerBytes - 1);
      EXPECT_EQ(ToVector<std::uint8_t>(model.weights[i]), RandomBytes(kLayerBytes, i));
    }
    EXPECT_EQ(walk.Next(), std::nullopt);
    EXPECT_EQ(model.CountOn(kPinned), 5);
  }
}

// Layers of random tensors, some tied, are read and written on random streams beside plain vectors.
TEST_P(PrefetcherTest, RandomWalksAgreeWithASequentialModel) {
  const Stream streams[] = {Stream(home_), Stream(home_), ContextStream(home_)};
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<Bytes> expected;
    std::vector<Tensor> tensors;
    for (int i = 0; i < 6; ++i) {
      expected.push_back(RandomBytes(1 + random() % 512, random()));
      tensors.push_back(FromVector(expected[i], i == 5 && home_ != kCpu ? kCpu : kPinned));
    }
    Offloader states;
    std::vector<std::vector<std::size_t>> members(4);
    for (std::size_t kind = 0; kind < members.size(); ++kind) {
      for (auto count = 1 + random() % 3; count > 0; --count) {
        const std::size_t i = members[kind].emplace_back(random() % tensors.size());
        states.Add(StrCat(kind), tensors[i], {.read_only = i % 2 == 0, .home = home_});
      }
    }
    Kinds order(8);
    for (std::string& kind : order) kind = StrCat(random() % members.size());

    std::vector<std::pair<Tensor, Bytes>> reads;
    {
      Prefetcher walk(states, order, 3 * 512 * (1 + seed % 4));
      for (auto steps = 1 + random() % 20; steps > 0; --steps) {
        const bool reset = random() % 6 == 0;
        if (reset) walk.Reset();
        const std::optional<std::size_t> layer = walk.Next();
        ASSERT_TRUE(!reset || layer == 0);
        if (!layer) continue;
        for (const std::size_t i : members[std::stoi(order[*layer])]) {
          ASSERT_EQ(tensors[i].place(), home_);
          reads.emplace_back(tensors[i].ToAsync(kPinned, streams[random() % 3]), expected[i]);
          if (i % 2 == 0) continue;
          expected[i][0] = static_cast<std::uint8_t>(random());
          tensors[i].Slice(0, 1).Fill(expected[i][0], streams[random() % 3]);
        }
      }
    }
    for (const auto& [read, bytes] : reads) EXPECT_EQ(ToVector<std::uint8_t>(read), bytes);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      EXPECT_NE(tensors[i].place(), home_);
      EXPECT_EQ(ToVector<std::uint8_t>(tensors[i]), expected[i]);
    }
    EXPECT_EQ(memory::Used(home_), 0);
  }
}

TEST_P(PrefetcherTest, RefusalsNameTheLayerAndLeaveTheWalkUsable) {
  Model model(3, home_, /*read_only=*/false);
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"cannot hold '0'", "1024 bytes"},
                     [&] { Prefetcher(model.states, model.kinds, kLayerBytes - 1); }));
  EXPECT_TRUE(Throws(ErrorCode::kNotFound, {"'3'"}, [&] { Prefetcher(model.states, {"3"}, 1); }));
  if (home_ != kCpu) {
    const Tensor stranger = Empty({1}, DType::kInt8, kCpu);
    model.states.Add("stranger", stranger);
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"one home", "'stranger'"}, [&] {
      Prefetcher(model.states, {"0", "stranger"}, kMiB);
    }));
  }
  EXPECT_EQ(Prefetcher(model.states, {}, 0).Next(), std::nullopt);

  Prefetcher walk(model.states, model.kinds, kLayerBytes);
  model.states.Reload({"0"});
  EXPECT_TRUE(
      Throws(ErrorCode::kPreconditionNotMet, {"'0'", "Offload it first"}, [&] { walk.Next(); }));
  model.states.Offload({"0"}, kPinned);
  EXPECT_EQ(walk.Next(), 0);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"'0'", "Prefetcher"},
                     [&] { model.states.Reload({"0"}); }));
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"'0'", "Prefetcher"},
                     [&] { model.states.Offload({"0"}, kPinned); }));

  Tensor holder = TensorAccess::WithMoveBlocker(model.weights[0], MoveBlocker::kExport);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"'0'", "exported"}, [&] { walk.Next(); }));
  holder = model.weights[1].HostView();
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"'1'", "HostView"}, [&] { walk.Next(); }));
  holder = Tensor();
  EXPECT_EQ(walk.Next(), 1);
  EXPECT_EQ(ToVector<std::uint8_t>(model.weights[1]), RandomBytes(kLayerBytes, 1));
}

TEST_P(PrefetcherTest, AnExportedLayerOutlivesItsWalk) {
  Model model(2, home_, /*read_only=*/false);
  std::string logged;
  SetLogCallback([&](LogLevel level, std::string_view text) {
    if (level == LogLevel::kError) logged = text;
  });
  Tensor exported;
  {
    Prefetcher walk(model.states, model.kinds, 2 * kLayerBytes);
    walk.Next();
    exported = TensorAccess::WithMoveBlocker(model.weights[0], MoveBlocker::kExport);
  }
  SetLogCallback(nullptr);
  EXPECT_NE(logged.find("left tensor 0 of '0'"), std::string::npos) << logged;
  EXPECT_EQ(model.CountOn(home_), 1);
  Zeros({2 * kLayerBytes}, DType::kUInt8, home_);
  EXPECT_EQ(ToVector<std::uint8_t>(exported), RandomBytes(kLayerBytes, 0));
  exported = Tensor();
  model.states.Offload({"0"}, kPinned);
  EXPECT_EQ(memory::Used(home_), 0);
}

// With both streams stalled, a wait on the host would hang, and the log omits no dependency.
TEST(PrefetcherOrderTest, EachUploadIsFreeToOverlapThePreviousLayersWork) {
  SKIP_WITHOUT_SIMULATOR();
  constexpr int kLayers = 6;
  for (const bool read_only : {true, false}) {
    const Model model(kLayers, kGpu0, read_only);
    const Tensor output = Empty({kLayers, kLayerBytes}, DType::kInt32, kGpu0);
    const Stream compute(kGpu0);
    const Stream copies(kGpu0);
    Prefetcher walk(model.states, model.kinds, 2 * kLayerBytes, {.stream = copies});
    const std::int64_t mallocs = cuda_sim::CallCount("cuMemCreate");
    std::vector<cuda_sim::LoggedWork> transfers;
    std::vector<cuda_sim::LoggedWork> work;
    {
      const Stalled stalled[] = {Stalled(compute), Stalled(copies)};
      cuda_sim::StartLog();
      EXPECT_FALSE(stalled[0].Blocks([&] {
        while (const auto layer = walk.Next()) {
          const auto row = static_cast<std::int64_t>(*layer);
          output.Slice(row, row + 1).Reshape({-1}).CopyFromAsync(model.weights[row], compute);
        }
      }));
      for (const cuda_sim::LoggedWork& entry : cuda_sim::EndLog()) {
        if (entry.call == "cudaMemcpyAsync") transfers.push_back(entry);
        if (entry.stream == Address(compute.native_handle()) && entry.call != "a stall") {
          work.push_back(entry);
        }
      }
    }
    EXPECT_EQ(cuda_sim::CallCount("cuMemCreate"), mallocs);
    ASSERT_EQ(work.size(), kLayers);
    ASSERT_EQ(transfers.size(), read_only ? kLayers : 2 * kLayers);
    // Once both slots are full, a writable layer's download comes before each upload.
    const auto upload = [&](int i) { return transfers[read_only || i < 2 ? i : 2 * i - 1]; };
    for (int i = 0; i < kLayers; ++i) {
      EXPECT_TRUE(work[i].Follows(upload(i))) << i;
      EXPECT_TRUE(i < 1 || !upload(i).Follows(work[i - 1])) << i;
      EXPECT_TRUE(i < 1 || !work[i - 1].Follows(upload(i))) << i;
      EXPECT_TRUE(i < 2 || upload(i).Follows(work[i - 2])) << i;
      EXPECT_EQ(ToVector<std::uint8_t>(output.Slice(i, i + 1)), RandomBytes(kLayerBytes, i));
    }
  }
}

}  // namespace
}  // namespace paddle_lite::test
