#include <thread>

#include "framework/tensor/tracking/operand.h"
#include "tests/growth/heap.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

constexpr int kCount = 5000;
// Less than a byte for each tensor or kind.
constexpr std::int64_t kMostKept = kCount - 1;

// It takes no block, so the pool's own records do not count.
Tensor WithoutElements() { return Empty({0}, DType::kFloat32, kCpu); }

TEST(OffloaderGrowth, ForgetsTensorsThatDieOneByOne) {
  Offloader states;
  const Tensor kept = WithoutElements();
  states.Add("cache", kept);
  const std::int64_t before = HeapBytes();
  for (int i = 0; i < kCount; ++i) states.Add("cache", WithoutElements());
  EXPECT_LE(HeapBytes() - before, kMostKept);
  states.Offload({"cache"}, kPinned);
  EXPECT_EQ(kept.place(), kPinned);
}

TEST(OffloaderGrowth, ForgetsTensorsThatDieTogetherWithoutAllocating) {
  Offloader states;
  states.Add("cache", WithoutElements());
  std::vector<Tensor> tensors;
  tensors.reserve(kCount);
  const std::int64_t before = HeapBytes();
  for (int i = 0; i < kCount; ++i) tensors.push_back(WithoutElements());
  states.Add("cache", tensors);
  states.Add("all", tensors);
  const std::int64_t allocations = HeapAllocations();
  tensors.clear();
  EXPECT_EQ(HeapAllocations(), allocations);
  EXPECT_LE(HeapBytes() - before, kMostKept);
}

TEST(OffloaderGrowth, ForgetsKindsThatWereUsedOnceButStillAcceptsTheirNames) {
  Offloader states;
  const auto use = [&](int request) {
    const std::string kind = "request " + std::to_string(request);
    const Tensor cache = WithoutElements();
    states.Add(kind, cache);
    states.Add(kind + ", unused", std::vector<Tensor>());
    states.Offload({kind}, kPinned);
    Prefetcher(states, {kind}, 0).Next();
  };
  use(0);
  const std::int64_t before = HeapBytes();
  for (int request = 1; request < kCount; ++request) use(request);
  EXPECT_LE(HeapBytes() - before, kMostKept);
  EXPECT_NO_THROW(states.Reload({"request 0", "request 0, unused"}));
  EXPECT_TRUE(Throws(ErrorCode::kNotFound, {"'requests'"}, [&] { states.Reload({"requests"}); }));
}

TEST(OffloaderGrowth, TensorsMayDieOnAnotherThreadWhileTheOffloaderWorksAndGoes) {
  for (int round = 0; round < 20; ++round) {
    std::vector<Tensor> tensors(100);
    for (Tensor& tensor : tensors) tensor = Zeros({1}, DType::kFloat32, kCpu);
    const Tensor kept = FromVector<float>({7}, kCpu);
    std::jthread dropper;
    Offloader states;
    states.Add("cache", tensors);
    states.Add("cache", kept);
    dropper = std::jthread([&] { tensors.clear(); });
    if (round % 2 == 0) states.Offload({"cache"}, kPinned);
    EXPECT_EQ(kept.item<float>(), 7);
  }
}

TEST(OffloaderGrowth, ThreadsShareAnOffloaderForTheirOwnKinds) {
  Offloader states;
  const auto serve = [&](int thread) {
    for (int request = 0; request < 500; ++request) {
      const std::string kind = std::to_string(thread) + " " + std::to_string(request);
      const Tensor cache = FromVector<int>({request}, kCpu);
      states.Add(kind, cache);
      states.Offload({kind}, kPinned);
      ASSERT_EQ(cache.place(), kPinned);
      states.Reload({kind});
      ASSERT_EQ(cache.item<int>(), request);
    }
  };
  const std::jthread threads[] = {std::jthread(serve, 0), std::jthread(serve, 1),
                                  std::jthread(serve, 2)};
}

TEST(OffloaderGrowth, ThreadsMayReloadWhatIsAtHomeAtOnce) {
  const Tensor shared = FromVector<float>({7}, kCpu);
  const Tensor cache = FromVector<float>({8}, kPinned);
  Offloader states;
  states.Add("shared", shared);
  states.Add("cache", cache, {.home = kCpu});
  memory::SetLimit(kCpu, memory::GetStats(kCpu).reserved);
  const Tensor large = Zeros({4 * kMiB}, DType::kUInt8, kPinned);
  states.Add("cache", large, {.home = kCpu});
  bool called = false;
  memory::SetOutOfMemoryCallback(kCpu, [&](const memory::OutOfMemory&) {
    std::thread([&] { EXPECT_NO_THROW(states.Reload({"shared"})); }).join();
    memory::SetLimit(kCpu, 64 * kMiB);
    called = true;
    return true;
  });
  states.Reload({"shared", "cache"});
  EXPECT_TRUE(called);
}

TEST(OffloaderGrowth, WhatAnotherThreadIsMovingIsRefused) {
  const Tensor weight = FromVector<float>({7}, kPinned);
  Offloader states;
  states.Add("weight", weight, {.home = kCpu});
  memory::SetLimit(kCpu, 0);
  memory::SetOutOfMemoryCallback(kCpu, [&](const memory::OutOfMemory&) {
    std::thread([&] {
      EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"another thread", "moving"},
                         [&] { weight.Fill(0); }));
      EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"'weight'", "another thread"},
                         [&] { states.Offload({"weight"}, kPinned); }));
    }).join();
    memory::SetLimit(kCpu, 64 * kMiB);
    return true;
  });
  states.Reload({"weight"});
  EXPECT_EQ(weight.place(), kCpu);
  EXPECT_EQ(weight.item<float>(), 7);
}

TEST(OffloaderGrowth, WhatAnotherThreadIsUsingDoesNotMove) {
  const Tensor weight = FromVector<float>({7}, kCpu);
  Offloader states;
  states.Add("weight", weight);
  {
    const std::vector<Operand> in_a_call = {Operand::Write(weight)};
    std::thread([&] {
      states.Reload({"weight"});  // It is at home, so nothing has to move.
      EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"'weight'", "is using it"},
                         [&] { states.Offload({"weight"}, kPinned); }));
    }).join();
    weight.Fill(8);
  }
  states.Offload({"weight"}, kPinned);
  EXPECT_EQ(weight.item<float>(), 8);
}

}  // namespace
}  // namespace paddle_lite::test
