#include <cstring>
#include <optional>
#include <random>

#include "framework/tensor/storage/tensor_access.h"
#include "tests/support/support.h"
#include "tools/commands/load/gpt2_shapes.h"

namespace paddle_lite::test {
namespace {

using Floats = std::vector<float>;
using Bytes = std::vector<std::uint8_t>;

class OffloaderTest : public OnEachPlace {
 protected:
  const Place home_ = GetParam();
  Offloader states_;
};
INSTANTIATE_TEST_SUITE_P(, OffloaderTest, testing::Values(kCpu, kGpu0),
                         [](const auto& run) { return NameOf(run.param); });

TEST_P(OffloaderTest, ViewsFollowTheirStorage) {
  const Tensor base = FromVector<float>({1, 2, 3, 4, 5, 6}, home_);
  const Tensor view = base.Reshape({2, 3}).Transpose(0, 1).Slice(1, 3);
  const Tensor empty = Empty({0, 3}, DType::kInt8, home_);
  states_.Add("state", {view, empty});
  for (int repeat = 0; repeat < 2; ++repeat) states_.Offload({"state"}, kPinned);
  EXPECT_TRUE(base.place() == kPinned && view.place() == kPinned && empty.place() == kPinned);
  EXPECT_EQ(memory::Used(home_), 0);
  EXPECT_EQ(ToVector<float>(view), Floats({2, 5, 3, 6}));

  for (int repeat = 0; repeat < 2; ++repeat) states_.Reload({"state"});
  EXPECT_EQ(view.place(), home_);
  EXPECT_EQ(view.dims(), Shape({2, 2}));
  EXPECT_EQ(view.strides(), Shape({1, 3}));
  EXPECT_EQ(ToVector<float>(base), Floats({1, 2, 3, 4, 5, 6}));
}

TEST_P(OffloaderTest, InterleavedGroupsStayTied) {
  const Tensor a = FromVector<float>({1, 2}, home_);
  const Tensor b = FromVector<float>({3}, home_);
  const Tensor tied = FromVector<float>({4, 5}, home_);
  Tensor twin;
  twin.ShareDataWith(tied);
  states_.Add("first", a);
  states_.Add("second", {b, twin});
  states_.Add("first", {tied, tied});

  states_.Offload({"first"}, kPinned);
  EXPECT_TRUE(a.place() == kPinned && twin.place() == kPinned && b.place() == home_);
  states_.Offload({"second", "first", "second"}, kPinned);
  states_.Reload({"first", "second"});
  EXPECT_EQ(twin.data<float>(), tied.data<float>());
  EXPECT_EQ(ToVector<float>(twin), Floats({4, 5}));
  EXPECT_EQ(ToVector<float>(a), Floats({1, 2}));
  EXPECT_EQ(b.item<float>(), 3);
}

TEST_P(OffloaderTest, AThousandCyclesKeepEveryBitAndPinOnce) {
  std::mt19937 random(1);
  std::vector<Bytes> expected;
  std::vector<Tensor> tensors;
  for (const std::size_t size : {1, 257, 4096, 70001}) {
    expected.push_back(RandomBytes(size, size));
    tensors.push_back(FromVector(expected.back(), home_));
  }
  states_.Add("state", tensors);
  const Stream streams[] = {Stream(home_), Stream(home_)};
  std::optional<memory::Stats> first;
  const void* buffer = nullptr;
  for (int cycle = 0; cycle < 1000; ++cycle) {
    if (random() % 3 == 0) {
      states_.Offload({"state"}, kPinned);
    } else {
      states_.OffloadAsync({"state"}, kPinned, streams[random() % 2]);
    }
    const void* used = TensorAccess::StorageOf(tensors[3])->data();
    if (!first) {
      first = memory::GetStats(kPinned);
      buffer = used;
    }
    ASSERT_EQ(used, buffer);
    if (random() % 3 == 0) {
      states_.Reload({"state"});
    } else {
      states_.ReloadAsync({"state"}, streams[random() % 2]);
    }
    ASSERT_EQ(memory::Used(kPinned), first->allocated);
    // A stale copy in either direction would lose this.
    const auto at = static_cast<std::int64_t>(random() % expected[3].size());
    expected[3][at] = static_cast<std::uint8_t>(cycle);
    tensors[3].Slice(at, at + 1).Fill(expected[3][at], streams[random() % 2]);
  }
  EXPECT_EQ(memory::GetStats(kPinned).system_allocations, first->system_allocations);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    EXPECT_TRUE(ToVector<std::uint8_t>(tensors[i]) == expected[i]) << i;
  }
}

TEST_P(OffloaderTest, Gpt2StatePinsLittleMoreThanItsSizeAndLeavesItsHomeEmpty) {
  if (kSanitized) GTEST_SKIP() << "half a gigabyte takes too long under a sanitizer";
  std::vector<Tensor> tensors;
  std::size_t bytes = 0;
  for (const auto& [name, dims] : tools::Gpt2Shapes()) {
    bytes += tensors.emplace_back(Empty(dims, DType::kFloat32, home_)).nbytes();
  }
  states_.Add("state", tensors);
  memory::Release(kPinned);
  memory::ResetPeaks(kPinned);
  // As a load's staging does, this leaves the pool an idle chunk.
  PinEmpty({4 * kMiB}, DType::kUInt8);
  states_.Offload({"state"}, kPinned);
  const double ratio = 1.0 * memory::GetStats(kPinned).peak_reserved / bytes;
  std::printf("Peak pinned memory over the state's size: %.4f\n", ratio);
  EXPECT_GE(ratio, 1);
  EXPECT_LE(ratio, 1.02);

  memory::Release(home_);
  EXPECT_EQ(memory::GetStats(home_).reserved, 0);
  if (SimulatorSees(home_)) {
    EXPECT_EQ(cuda_sim::DeviceBytes(0), 0);
  }
}

TEST_P(OffloaderTest, TheHostUpdatesThroughAViewThatReloadRefuses) {
  const Tensor free = FromVector<float>({7}, home_);
  const Tensor moments = FromVector<float>({1, 2}, home_);
  states_.Add("adam", {free, moments});
  states_.OffloadAsync({"adam"}, kPinned, Stream(home_));
  {
    const Tensor part = moments.HostView().Slice(1, 2);
    *part.data<float>() *= 10;
    EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet,
                       {"tensor 1 of 'adam'", "float32 [2]", "HostView"},
                       [&] { states_.Reload({"adam"}); }));
    EXPECT_EQ(free.place(), kPinned);
  }
  states_.Reload({"adam"});
  EXPECT_EQ(ToVector<float>(moments), Floats({1, 20}));
}

TEST_P(OffloaderTest, AReadOnlyKindIsNotCopiedBack) {
  const Tensor weight = FromVector<float>({1, 2}, home_);
  states_.Add("weights", weight, {.read_only = true});
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"read-only", "while it is offloaded"},
                     [&] { weight.Fill(0); }));
  states_.Offload({"weights"}, kPinned);
  weight.Slice(0, 1).Fill(5);
  auto* host = weight.data<float>();
  states_.Reload({"weights"});
  EXPECT_EQ(ToVector<float>(weight), Floats({5, 2}));
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"read-only"}, [&] { weight.data<float>(); }));

  host[1] = 9;  // A copy back would overwrite this mark in the kept buffer.
  states_.Offload({"weights"}, kPinned);
  EXPECT_EQ(ToVector<float>(weight), Floats({5, 9}));

  states_.Reload({"weights"});
  states_ = Offloader();
  weight.Fill(3);
  EXPECT_EQ(memory::Used(kPinned), 0);
}

TEST_P(OffloaderTest, AtThePinnedLimitItFailsWholeOrSpills) {
  const Bytes bytes = RandomBytes(3 * kMiB, 2);
  const std::vector<Tensor> tensors = {FromVector(bytes, home_), FromVector(bytes, home_)};
  states_.Add("state", tensors);
  memory::SetLimit(kPinned, 0);
  memory::SetLimit(kPinned, 4 * kMiB);
  EXPECT_TRUE(
      Throws(ErrorCode::kResourceExhausted,
             {"tensor 1 of 'state'", "nothing was moved", "Out of memory on pinned", "spill"},
             [&] { states_.Offload({"state"}, kPinned); }));
  EXPECT_TRUE(tensors[0].place() == home_ && tensors[1].place() == home_);
  EXPECT_EQ(memory::Used(kPinned), 0);

  for (int cycle = 0; cycle < 2; ++cycle) {
    states_.Offload({"state"}, kPinned, {.spill = true});
    EXPECT_TRUE(tensors[0].place() == kPinned && tensors[1].place() == kCpu);
    states_.Reload({"state"});
  }
  for (const Tensor& tensor : tensors) EXPECT_TRUE(ToVector<std::uint8_t>(tensor) == bytes);
}

TEST_P(OffloaderTest, AReloadThatDoesNotFitMovesNothingUnlessTheCallbackMakesRoom) {
  const Bytes bytes = RandomBytes(4 * kMiB, 3);
  const std::vector<Tensor> wanted = {FromVector(bytes, kPinned), FromVector(bytes, kPinned)};
  memory::SetLimit(home_, 0);
  memory::SetLimit(home_, 8 * kMiB);
  const Tensor cache = FromVector(bytes, home_);
  states_.Add("wanted", wanted, {.home = home_});
  states_.Add("cache", cache);
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"Cannot reload tensor 1 of 'wanted'"},
                     [&] { states_.Reload({"wanted"}); }));
  EXPECT_EQ(wanted[0].place(), kPinned);

  memory::SetOutOfMemoryCallback(home_, [&](const memory::OutOfMemory&) {
    EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"is moving it"},
                       [&] { states_.Reload({"wanted"}); }));
    states_.Offload({"cache"}, kPinned);
    return false;
  });
  states_.Reload({"wanted"});
  memory::SetOutOfMemoryCallback(home_, nullptr);
  EXPECT_TRUE(wanted[1].place() == home_ && cache.place() == kPinned);
  EXPECT_TRUE(ToVector<std::uint8_t>(wanted[1]) == bytes);
}

TEST_P(OffloaderTest, ACallbackCannotMoveWhatTheInterruptedCallUses) {
  const Tensor used = Full({512, 512}, 1, DType::kFloat32, home_);
  const Tensor other = Full({512, 512}, 2, DType::kFloat32, home_);
  const Tensor out = other.Clone();
  const Tensor away = Full({512, 512}, 3, DType::kFloat32, kPinned);
  const Tensor turned = used.Transpose(0, 1);
  const ProcessGroup group = ProcessGroup::FromEnvironment();
  states_.Add("used", used);
  states_.Add("away", away, {.home = home_});
  ContextStream(home_).Wait();
  memory::Release(home_);
  memory::SetLimit(home_, memory::GetStats(home_).reserved);
  std::vector<memory::Allocation> fillers;
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {}, [&] {
    for (;;) fillers.push_back(memory::Alloc(home_, 4));
  }));
  memory::SetOutOfMemoryCallback(home_, [&](const memory::OutOfMemory&) {
    states_.Offload({"used"}, kPinned);
    return false;
  });
  const auto refuses = [&](const auto& call) {
    return Throws(ErrorCode::kPreconditionNotMet,
                  {"Cannot offload tensor 0 of 'used'", "the call that"}, call);
  };
  EXPECT_TRUE(refuses([&] { ClipByGlobalNorm({used}, 1, home_); }));
  EXPECT_TRUE(refuses([&] { GlobalNorm({}, home_, {.replicated = {used}}); }));
  EXPECT_TRUE(refuses([&] { Matmul(other, used); }));
  EXPECT_TRUE(refuses([&] { used.CopyFrom(turned); }));
  EXPECT_TRUE(refuses([&] { group.AllReduce(turned); }));
  EXPECT_TRUE(refuses([&] { AllGatherMatmul({out.Transpose(0, 1)}, turned, {other}, group); }));
  EXPECT_TRUE(refuses([&] { MatmulReduceScatter(out.Transpose(0, 1), other, used, group); }));
  EXPECT_TRUE(refuses([&] { states_.Reload({"used", "away"}); }));
  const TempFolder folder;
  const auto offload = [&](std::size_t, std::size_t) { states_.Offload({"used"}, kPinned); };
  EXPECT_TRUE(refuses([&] {
    SaveSafetensors(folder.path() + "/a", {{"a", used}}, {.progress = offload});
  }));
  memory::SetOutOfMemoryCallback(home_, nullptr);
  states_.Offload({"used"}, kPinned);
  EXPECT_TRUE(ToVector<float>(used) == Floats(used.numel(), 1));
}

TEST_P(OffloaderTest, KindsTakeTurnsInAPinnedPoolThatHoldsOne) {
  const Bytes bytes[] = {RandomBytes(3 * kMiB, 4), RandomBytes(3 * kMiB, 5)};
  const Tensor tensors[] = {FromVector(bytes[0], home_), FromVector(bytes[1], home_)};
  states_.Add("0", tensors[0], {.read_only = true});
  states_.Add("1", tensors[1]);
  memory::SetLimit(kPinned, 0);
  memory::SetLimit(kPinned, 4 * kMiB);
  for (const char* kind : {"0", "1", "0", "1"}) {
    states_.Offload({kind}, kPinned);
    states_.ReloadAsync({kind}, Stream(home_));
  }
  for (const int i : {0, 1}) EXPECT_TRUE(ToVector<std::uint8_t>(tensors[i]) == bytes[i]);
}

TEST_P(OffloaderTest, TheLargestIsPlacedFirstAndNamedByItsPosition) {
  const Tensor small = PinEmpty({3 * kMiB}, DType::kUInt8);
  const Tensor large = PinEmpty({7 * kMiB}, DType::kUInt8);
  states_.Add("state", {small, small.Slice(0, 1), large}, {.home = home_});
  memory::SetLimit(home_, 0);
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"tensor 2 of 'state'"},
                     [&] { states_.Reload({"state"}); }));
}

TEST_P(OffloaderTest, AViewFromBeforeAddStopsReloadToo) {
  const Tensor tensor = PinEmpty({1}, DType::kFloat32);
  const Tensor view = tensor.HostView();
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"`home` option"},
                     [&] { states_.Add("state", tensor); }));
  states_.Add("state", tensor, {.home = home_});
  EXPECT_TRUE(
      Throws(ErrorCode::kPreconditionNotMet, {"HostView"}, [&] { states_.Reload({"state"}); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"is offloaded", "Reload"},
                     [&] { GlobalNorm({tensor}, home_); }));
}

TEST_P(OffloaderTest, MutableDataDoesNotReallocate) {
  Tensor tensor = FromVector<float>({1, 2}, home_);
  states_.Add("state", tensor);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"Offloader"},
                     [&] { tensor.mutable_data<float>({3}, home_); }));
  states_.Offload({"state"}, kPinned);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"Offloader"},
                     [&] { tensor.mutable_data<float>(home_); }));
  EXPECT_EQ(tensor.mutable_data<float>(kPinned)[1], 2);
}

TEST_P(OffloaderTest, RefusesByNameWhatCannotMove) {
  const Tensor fine = FromVector<float>({1}, home_);
  const auto refuses = [&](const Tensor& tensor, std::string_view why, KindOptions options = {}) {
    return Throws(ErrorCode::kInvalidArgument, {"tensor 1 ", "'state'", why}, [&] {
      states_.Add("state", {fine, tensor}, options);
    });
  };
  const Tensor owner = Empty({2}, DType::kFloat32, home_);
  EXPECT_TRUE(refuses(Wrap(owner.data<void>(), {2}, DType::kFloat32, home_), "borrowed"));
  EXPECT_TRUE(refuses(SymmetricEmpty({2}, DType::kFloat32, home_, ProcessGroup::FromEnvironment()),
                      "symmetric"));
  EXPECT_TRUE(refuses(Tensor(), "no memory"));
  EXPECT_TRUE(refuses(PinEmpty({1}, DType::kInt8).HostView(), "HostView"));
  std::optional<Tensor> exported = TensorAccess::WithMoveBlocker(owner, MoveBlocker::kExport);
  EXPECT_TRUE(refuses(owner, "exported"));
  exported.reset();
  {
    Offloader other;
    other.Add("theirs", owner);
    EXPECT_TRUE(refuses(owner, "another Offloader"));
  }
  states_.Add("weights", owner);
  EXPECT_TRUE(refuses(owner, "in 'weights' as writable", {.read_only = true}));
  EXPECT_TRUE(Throws(ErrorCode::kNotFound, {"'state'", "It has 'weights'"}, [&] {
    states_.Offload({"weights", "state"}, kPinned);
  }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"pinned or cpu"},
                     [&] { states_.Offload({"weights"}, kGpu0); }));

  exported = TensorAccess::WithMoveBlocker(owner, MoveBlocker::kExport);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"tensor 0 of 'weights'", "exported"},
                     [&] { states_.Offload({"weights"}, kPinned); }));
  EXPECT_TRUE(owner.place() == home_ && fine.place() == home_);
}

TEST_P(OffloaderTest, ADroppedTensorTakesItsBufferAlong) {
  {
    const Tensor gradient = FromVector<float>({1}, home_);
    states_.Add("gradients", gradient);
    states_.Offload({"gradients"}, kPinned);
    states_.Reload({"gradients"});
    EXPECT_GT(memory::Used(kPinned), 0);
  }
  states_.Offload({"gradients"}, kPinned);
  EXPECT_EQ(memory::Used(kPinned) + memory::Used(home_), 0);
}

TEST(OffloaderOrderTest, MovesBetweenHostPlaces) {
  SKIP_WITHOUT(kGpu0);
  const Tensor tensor = FromVector<float>({1, 2}, kGpu0);
  Offloader states;
  states.Add("state", tensor, {.read_only = true});
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"cpu stream"},
                     [&] { states.OffloadAsync({"state"}, kPinned, Stream(kCpu)); }));
  for (const Place place : {kCpu, kPinned, kCpu}) {
    states.OffloadAsync({"state"}, place, Stream(kGpu0));
    EXPECT_EQ(tensor.place(), place);
    EXPECT_EQ(ToVector<float>(tensor), Floats({1, 2}));
    if (place == kPinned) states.Reload({"state"});
  }
}

TEST(OffloaderOrderTest, AsyncMovesNeitherWaitNorOvertakeOtherStreams) {
  SKIP_WITHOUT_SIMULATOR();
  const Tensor state = Zeros({4}, DType::kFloat32, kGpu0);
  const Tensor weight = FromVector<float>({1, 2, 3, 4}, kPinned);
  Offloader states;
  states.Add("state", state);
  states.Add("weight", weight, {.read_only = true, .home = kGpu0});
  const Stream compute(kGpu0);
  const Stream copies(kGpu0);
  const Stalled stalled(compute);
  states.ReloadAsync({"weight"}, copies);
  state.CopyFromAsync(weight, compute);
  states.OffloadAsync({"state", "weight"}, kPinned, copies);
  // These would take the freed blocks if nothing held them back.
  const Tensor scribbles[] = {Full({4}, -1, DType::kFloat32, kGpu0, copies),
                              Full({4}, -1, DType::kFloat32, kGpu0)};
  EXPECT_TRUE(stalled.Blocks([&] { EXPECT_EQ(state.data<const float>()[3], 4); }));
}

TEST(OffloaderOrderTest, ABlockingCallFinishesAnAsyncOne) {
  SKIP_WITHOUT_SIMULATOR();
  const Tensor state = Zeros({4}, DType::kFloat32, kGpu0);
  Offloader states;
  states.Add("state", state);
  const Stream copies(kGpu0);
  const Stalled stalled(copies);
  states.OffloadAsync({"state"}, kPinned, copies);
  EXPECT_TRUE(stalled.Blocks([&] { states.Offload({"state"}, kPinned); }));
  memory::Release(kGpu0);
  EXPECT_EQ(cuda_sim::DeviceBytes(0), 0);
}

TEST(OffloaderOrderTest, ABlockingOffloadWaitsForReadersSoThatReleaseFreesTheDevice) {
  SKIP_WITHOUT_SIMULATOR();
  const Tensor weight = FromVector<float>({1}, kPinned);
  const Tensor seen = PinEmptyLike(weight);
  Offloader states;
  states.Add("weight", weight, {.read_only = true, .home = kGpu0});
  states.Reload({"weight"});
  const Stream compute(kGpu0);
  const Stalled stalled(compute);
  seen.CopyFromAsync(weight, compute);
  EXPECT_TRUE(stalled.Blocks([&] { states.Offload({"weight"}, kPinned); }));
  memory::Release(kGpu0);
  EXPECT_EQ(cuda_sim::DeviceBytes(0), 0);
}

}  // namespace
}  // namespace paddle_lite::test
