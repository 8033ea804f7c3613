// A device's graph: its memory, what it refuses, and other threads beside its capture.
#include <atomic>
#include <chrono>
#include <optional>
#include <stdexcept>
#include <thread>

#include "platform/cuda/runtime.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using Floats = std::vector<float>;

class DeviceGraphTest : public testing::Test {
 protected:
  static constexpr std::int64_t kMiBOfFloats = kMiB / sizeof(float);

  void SetUp() override {
    SKIP_WITHOUT(kGpu0);
    stream_ = Stream(kGpu0);
    x_ = Ones({4});
  }
  static Tensor Ones(const Shape& dims) { return Full(dims, 1, DType::kFloat32, kGpu0); }
  cuda::StreamRef ref() const { return {0, stream_.native_handle()}; }

  // Sets x_ to `value` by way of a temporary of 8 MiB.
  void FillThroughTemporary(float value) const {
    const Tensor temporary = Empty({8 * kMiBOfFloats}, DType::kFloat32, kGpu0, stream_);
    const Tensor end = temporary.Slice(temporary.numel() - 4, temporary.numel());
    end.Fill(value, stream_);
    x_.CopyFromAsync(end, stream_);
  }

  Stream stream_{kCpu};
  Tensor x_;
};

TEST_F(DeviceGraphTest, HoldsTheApplicationsOwnWorkAndKeepsItsTensors) {
  Tensor source = Full({4}, 3, DType::kFloat32, kGpu0);
  const Graph graph = Graph::Capture(stream_, [&] {
    const memory::Allocation scratch = memory::Alloc(kGpu0, 16, stream_);
    memory::CopyAsync(kGpu0, scratch.ptr(), kGpu0, source.data<const float>(stream_), 16, stream_);
    cuda::QueueMemset(ref(), scratch.ptr(), 0, 4);
    cuda::QueueCopy(ref(), kGpu0, x_.data<float>(stream_), kGpu0, scratch.ptr(), 16);
  });
  source.Fill(5);
  source = Tensor();
  const Tensor in_its_place = Full({4}, 9, DType::kFloat32, kGpu0);
  graph.Launch();
  EXPECT_EQ(ToVector<float>(x_), Floats({0, 5, 5, 5}));
}

TEST_F(DeviceGraphTest, TemporariesShareMemoryThatStaysUntilTheLastLaunchIsOver) {
  memory::Release(kGpu0);
  const std::size_t before = memory::GetStats(kGpu0).reserved;
  const auto held = [&] {
    memory::Release(kGpu0);
    return memory::GetStats(kGpu0).reserved - before;
  };
  std::optional<Graph> graph = Graph::Capture(stream_, [&] {
    for (int i = 1; i <= 10; ++i) {
      FillThroughTemporary(i);
      memory::Release(kGpu0);
    }
  });
  EXPECT_GE(held(), 8 * kMiB);
  EXPECT_LT(held(), 24 * kMiB);
  const Stalled stalled(stream_);
  graph->Launch();
  graph.reset();
  if (SimulatorSees(kGpu0)) {
    EXPECT_GE(held(), 8 * kMiB);
  }
  stalled.Resume();
  EXPECT_EQ(ToVector<float>(x_), Floats(4, 10));
  stream_.Wait();
  EXPECT_EQ(held(), 0);
}

TEST_F(DeviceGraphTest, ItsTemporariesCountAgainstTheLimit) {
  memory::Release(kGpu0);
  const memory::Stats before = memory::GetStats(kGpu0);
  memory::SetLimit(kGpu0, before.reserved + 12 * kMiB);
  std::optional<Graph> graph = Graph::Capture(stream_, [&] { FillThroughTemporary(2); });
  graph->Launch();
  const auto allocate = [] { memory::Alloc(kGpu0, 8 * kMiB); };
  EXPECT_TRUE(Throws(ErrorCode::kResourceExhausted, {"Graphs keep another"}, allocate));
  graph->Launch();
  graph.reset();
  EXPECT_NO_THROW(allocate());  // It waits for that launch.
  memory::SetLimit(kGpu0, before.limit);
}

// The output has taken over a temporary's bytes, and the graph has no work on it.
TEST_F(DeviceGraphTest, ATensorMadeInsideIsTrackedAsAWhole) {
  Tensor output;
  const Graph graph = Graph::Capture(stream_, [&] {
    Full({4}, 7, DType::kFloat32, kGpu0, stream_);
    output = Empty({4}, DType::kFloat32, kGpu0, stream_);
  });
  output.Fill(0);
  graph.Launch();
  output.Fill(3);
  EXPECT_EQ(ToVector<float>(output), Floats(4, 3));
  stream_.Wait();
}

TEST_F(DeviceGraphTest, AnOffloaderLeavesItsTensorsInPlace) {
  const Tensor other = Ones({4});
  Offloader offloader;
  offloader.Add("state", {x_, other});
  std::optional<Graph> graph = Graph::Capture(stream_, [&] { x_.Fill(2, stream_); });
  offloader.Offload({"state"}, kPinned);
  EXPECT_EQ(x_.place(), kGpu0);
  EXPECT_EQ(other.place(), kPinned);
  graph->Launch();

  graph = Graph::Capture(stream_, [&, kept = Ones({4})] { kept.CopyFromAsync(other, stream_); });
  offloader.Offload({"state"}, kPinned);
  EXPECT_EQ(x_.place(), kPinned);
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"a Graph uses it"},
                     [&] { offloader.Reload({"state"}); }));
  graph.reset();
  offloader.Reload({"state"});
  EXPECT_EQ(ToVector<float>(x_), Floats(4, 2));
}

TEST_F(DeviceGraphTest, IsNotLaunchedWhileOneOfItsTensorsSleeps) {
  if (!MapsPages(kGpu0)) GTEST_SKIP() << "the device has no virtual memory";
  const memory::Arena arena(kGpu0);
  const Tensor weight = [&] {
    const auto in_use = arena.Use();
    return Full({4}, 6, DType::kFloat32, kGpu0);
  }();
  const Graph graph = Graph::Capture(stream_, [&] { x_.CopyFromAsync(weight, stream_); });
  arena.Sleep();
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"asleep"}, [&] { graph.Launch(); }));
  arena.Wake();
  graph.Launch();
  EXPECT_EQ(ToVector<float>(x_), Floats(4, 6));
}

TEST_F(DeviceGraphTest, WhatCannotBeCapturedThrowsAndChangesNothing) {
  const Tensor on_cpu = Full({4}, 1, DType::kFloat32, kCpu);
  const Tensor pinned = on_cpu.To(kPinned);
  const Tensor pinned_halves = on_cpu.To(kPinned, DType::kFloat16);
  const Event event = Stream(kGpu0).Record();
  const Graph other = Graph::Capture(stream_, [] {});
  const ProcessGroup group = ProcessGroup::FromEnvironment();
  const memory::Arena arena(kGpu0);
  const TempFolder folder;
  Offloader offloader;
  offloader.Add("x", x_);
  const std::vector<std::pair<const char*, std::function<void()>>> calls = {
      {"another stream", [&] { x_.Fill(0); }},
      {"another stream", [&] { x_.data<float>(); }},
      {"another stream", [&] { memory::Alloc(kGpu0, 1); }},
      {"that waits", [&] { x_[0].item<float>(); }},
      {"that waits", [&] { x_.CopyFrom(pinned); }},
      {"cpu tensor", [&] { x_.CopyFromAsync(on_cpu, stream_); }},
      {"the host", [&] { on_cpu.Fill(0); }},
      {"the host", [&] { pinned.data<float>(); }},
      {"the host", [&] { x_.CopyFromAsync(pinned_halves[0].Expand({4}), stream_); }},
      {"host's own use", [&] { GlobalNorm({on_cpu}, kCpu); }},
      {"pinned to pinned", [&] { pinned.CopyToAsync(kPinned, stream_); }},
      {"another place", [&] { memory::Alloc(kPinned, 1, stream_); }},
      {"DeclareUse", [&] { memory::Alloc(kGpu0, 1, stream_).DeclareUse(stream_); }},
      {"for a stream", [&] { stream_.Wait(); }},
      {"an event", [&] { stream_.Record(); }},
      {"an event", [&] { stream_.WaitFor(event); }},
      {"Launch", [&] { other.Launch(); }},
      {"Capture", [&] { Graph::Capture(Stream(kGpu0), [] {}); }},
      {"AllReduce", [&] { group.AllReduce(x_, ReduceOp::kSum, {.stream = stream_}); }},
      {"Offloader", [&] { offloader.OffloadAsync({"x"}, kPinned, stream_); }},
      {"Sleep", [&] { arena.Sleep(); }},
      {"",
       [&] {
         SaveSafetensors(folder.path() + "/x.safetensors", {{"x", x_}});
       }},
      {"another arena", [&] {
         const auto in_use = arena.Use();
         Empty({1}, DType::kFloat32, kGpu0, stream_);
       }}};
  for (const auto& [words, call] : calls) {
    EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {words, "cannot be captured"}, [&] {
      Graph::Capture(stream_, [&] {
        x_.Fill(8, stream_);
        call();
      });
    }));
    EXPECT_EQ(ToVector<float>(x_.Clone(stream_)), Floats(4, 1)) << words;
  }
  EXPECT_EQ(ToVector<float>(on_cpu), Floats(4, 1));

  // A function that catches the errors still has its capture.
  const Tensor out = Ones({1});
  Graph::Capture(stream_, [&] {
    for (const auto& [words, call] : calls) EXPECT_THROW(call(), Error) << words;
    out.Fill(2, stream_);
  }).Launch();
  EXPECT_EQ(out.item<float>(), 2);
}

TEST_F(DeviceGraphTest, AFunctionThatThrowsOrBreaksTheCaptureLeavesTheStreamUsable) {
  EXPECT_THROW(Graph::Capture(stream_, [] { throw std::domain_error("its own"); }),
               std::domain_error);
  for (const bool goes_on : {false, true}) {
    EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"CUDA call that cannot be captured"}, [&] {
      Graph::Capture(stream_, [&] {
        EXPECT_THROW(cuda::Synchronize(ref()), Error);
        if (goes_on) x_.Fill(0, stream_);
      });
    }));
  }
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"legacy default stream"},
                     [] { Graph::Capture(Stream::Borrow(kGpu0, nullptr), [] {}); }));
  x_.Fill(3, stream_);
  EXPECT_EQ(ToVector<float>(x_), Floats(4, 3));
}

TEST_F(DeviceGraphTest, OtherThreadsCanUseWhatTheStreamWroteBeforeTheCapture) {
  const Tensor declared = Ones({4});
  x_.Fill(2, stream_);
  cuda::QueueMemset(ref(), declared.data<float>(stream_), 0, declared.nbytes());
  const Graph graph = Graph::Capture(stream_, [&] {
    x_.Fill(3, stream_);
    std::thread([&] {
      EXPECT_EQ(ToVector<float>(x_), Floats(4, 2));
      EXPECT_EQ(ToVector<float>(declared), Floats(4, 0));
      stream_.Record().Wait();
    }).join();
  });
  graph.Launch();
  EXPECT_EQ(ToVector<float>(x_), Floats(4, 3));
}

// Blocking copies run on the default stream, whatever stream their caller works on.
TEST_F(DeviceGraphTest, ACaptureOfTheDefaultStreamSwallowsNoOtherThreadsWork) {
  std::atomic<bool> done = false;
  std::thread reader([&] {
    const Tensor own = Ones({4});
    for (int i = 0; i < 2000 && !HasFailure(); ++i) {
      EXPECT_NO_THROW({
        own.Fill(i, stream_);
        EXPECT_EQ(ToVector<float>(own), Floats(4, i));
      });
    }
    done = true;
  });
  while (!done && !HasFailure()) {
    EXPECT_NO_THROW(Graph::Capture(ContextStream(kGpu0), [&] { x_.Fill(3); }).Launch());
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  reader.join();
}

TEST_F(DeviceGraphTest, DroppingAContextWithAHandleLeavesTheCaptureIntact) {
  std::optional<CUDADeviceContext> context(kGpu0);
  context->cublas_handle();
  const CudaCalls destroyed("cublasDestroy_v2");
  Graph::Capture(stream_, [&] {
    std::thread([&] { context.reset(); }).join();
    x_.Fill(3, stream_);
  }).Launch();
  EXPECT_EQ(ToVector<float>(x_), Floats(4, 3));
  memory::Release(kGpu0);
  destroyed.Expect(1);
}

TEST_F(DeviceGraphTest, ABadIndexFailsWhatItWouldWithoutAGraph) {
  const Tensor table = Full({2, 4}, 5, DType::kFloat32, kGpu0);
  const Tensor index = Full({1}, 9, DType::kInt32, kGpu0);
  const Tensor unrelated = Ones({4});
  const Tensor copy_of_it = Ones({4});
  const Tensor copy_of_row = Ones({4});
  const Graph graph = Graph::Capture(stream_, [&] {
    const Tensor row = IndexSelect(table, index, 0, stream_)[0];
    copy_of_it.CopyFromAsync(unrelated, stream_);
    copy_of_row.CopyFromAsync(row, stream_);
    cuda::QueueCopy(ref(), kGpu0, x_.data<float>(stream_), kGpu0, row.data<const float>(stream_),
                    16);
  });
  const auto fails = [](const Tensor& tensor) {
    return Throws(ErrorCode::kOutOfRange, {"index 9"}, [&] { ToVector<float>(tensor); });
  };
  graph.Launch();
  EXPECT_TRUE(fails(x_));  // Once, for the pointer.
  EXPECT_TRUE(fails(copy_of_row));
  EXPECT_EQ(ToVector<float>(copy_of_it), Floats(4, 1));

  index.Fill(1);
  unrelated.CopyFromAsync(copy_of_row, stream_);
  graph.Launch();
  EXPECT_EQ(ToVector<float>(x_), Floats(4, 5));
  EXPECT_EQ(ToVector<float>(copy_of_row), Floats(4, 5));
  EXPECT_TRUE(fails(copy_of_it));
}

TEST_F(DeviceGraphTest, AnotherThreadsWaitForTheWholeDeviceLetsTheCaptureFinish) {
  if (!MapsPages(kGpu0)) GTEST_SKIP() << "the device has no virtual memory";
  const memory::Arena arena(kGpu0);
  std::thread sleeper;
  std::optional<Graph> graph;
  EXPECT_NO_THROW(graph = Graph::Capture(stream_, [&] {
                    sleeper = std::thread([&] { EXPECT_NO_THROW(arena.Sleep()); });
                    while (!arena.asleep())
                      std::this_thread::yield();  // It says so from the call's start.
                    std::this_thread::sleep_for(std::chrono::milliseconds(20));
                    x_.Fill(3, stream_);
                  }));
  sleeper.join();
  ASSERT_TRUE(graph.has_value());
  graph->Launch();
  EXPECT_EQ(ToVector<float>(x_), Floats(4, 3));
}

TEST_F(DeviceGraphTest, ALaunchOnItsOwnStreamNeedsNoEventAndNoWait) {
  SKIP_WITHOUT_SIMULATOR();
  const Graph graph = Graph::Capture(stream_, [&] { FillThroughTemporary(2); });
  graph.Launch();
  const CudaCalls events("cudaEventRecord");
  const CudaCalls kernels("cudaLaunchKernel");
  const Stalled stalled(stream_);
  EXPECT_FALSE(stalled.Blocks([&] { graph.Launch(); }));
  events.Expect(0);
  kernels.Expect(0);
}

}  // namespace
}  // namespace paddle_lite::test
