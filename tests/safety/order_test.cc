// Orderings that a random program meets too seldom, or cannot see.
#include <thread>

#include "platform/cuda/runtime.h"
#include "tests/safety/actor.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using Floats = std::vector<float>;

TEST(OrderTest, AnotherReaderDoesNotEndADeclaredRead) {
  SKIP_WITHOUT(kGpu0);
  const Stream own(kGpu0);
  const Stream other(kGpu0);
  const Tensor weights = Empty({1}, DType::kFloat32, kGpu0);
  const Tensor seen = Full({1}, 1, DType::kFloat32, kGpu0);
  cuda::QueueMemset(RefOf(own), weights.data<void>(own), 0, sizeof(float));
  const void* read = weights.data<const void>(own);
  weights.Clone(other);
  cuda::QueueCopy(RefOf(own), kGpu0, seen.data<void>(own), kGpu0, read, sizeof(float));
  weights.Fill(9, other);
  EXPECT_EQ(weights.item<float>(), 9);
  EXPECT_EQ(seen.item<float>(), 0);
}

TEST(OrderTest, WorkOnOtherColumnsDoesNotEndADeclaredUse) {
  SKIP_WITHOUT(kGpu0);
  const Stream stream(kGpu0);
  for (const bool on_host : {false, true}) {
    const Tensor matrix = Full({3, 2}, 1, DType::kFloat32, kGpu0);
    const Tensor column = matrix.Slice(0, 1, 1);
    float* between = matrix.Slice(1, 2, 1).Slice(0, 1).data<float>(stream);
    if (on_host) {
      column.data<float>();
    } else {
      column.Fill(1);
    }
    cuda::QueueMemset(RefOf(stream), between, 0, sizeof(float));
    EXPECT_EQ(ToVector<float>(matrix), (Floats{1, 0, 1, 1, 1, 1}));
  }
}

// Polling cannot tell when such work ends, though each stream still has an earlier event.
TEST(OrderTest, APoolWaitsForWorkDeclaredOnTwoStreamsThatWereGivenBack) {
  SKIP_WITHOUT(kGpu0);
  const Stream lenders[] = {Stream(kGpu0), Stream(kGpu0)};
  for (const Stream& lender : lenders) {
    const Tensor tensor = PinEmpty({1}, DType::kFloat32);
    tensor.data<float>(Stream::Borrow(kGpu0, lender.native_handle()));
  }
  memory::SetLimit(kPinned, 0);
  EXPECT_EQ(memory::GetStats(kPinned).reserved, 0);
}

TEST(OrderTest, AStreamOfAnotherDeviceFollowsTheKernelThatItCouldNotRun) {
  SKIP_WITHOUT_SIMULATOR();
  const Stream other(kGpu1);
  const Tensor source = FromVector({1.F}, kGpu0);
  const Tensor target = Empty({1}, DType::kFloat64, kGpu0);
  const Stalled stalled(ContextStream(kGpu0));
  target.CopyFromAsync(source, other);
  EXPECT_TRUE(stalled.Blocks([&] { other.Wait(); }));
}

TEST(OrderTest, FillingFreshBlocksKeepsTheOrderOfAnotherDevicesStream) {
  SKIP_WITHOUT(kGpu1);
  SetFlag("init_allocated_mem", "true");
  const Stream other(kGpu1);
  const Tensor zeros = Zeros({4}, DType::kUInt8, kGpu1, other);
  const Tensor seen = Empty({4}, DType::kUInt8, kGpu1, other);
  for (int round = 0; round < 2; ++round) {  // The second gets the block of the first.
    const memory::Allocation block = memory::Alloc(kGpu0, 4, other);
    memory::CopyAsync(kGpu1, seen.data<void>(other), kGpu0, block.ptr(), 4, other);
    memory::CopyAsync(kGpu0, block.ptr(), kGpu1, zeros.data<const void>(other), 4, other);
  }
  EXPECT_EQ(ToVector<int>(seen), std::vector<int>(4, 0xFF));
}

// A GPU reads pageable memory during the call, and the simulator only later.
TEST(OrderTest, AnUploadOfFalselyPinnedMemoryStartsAfterEarlierWork) {
  SKIP_WITHOUT_SIMULATOR();
  SetFlag("pinned_memory_backend", "pageable");
  const Stream stream(kGpu0);
  const Tensor source = FromVector({1.F}, kPinned);
  const Stalled stalled(stream);
  const Tensor busy = Zeros({1}, DType::kFloat32, kGpu0, stream);
  const std::int64_t copies = cuda_sim::CallCount("cudaMemcpyAsync");
  const std::jthread uploader([&] { source.ToAsync(kGpu0, stream); });
  while (cuda_sim::BlockedThreads() == 0) std::this_thread::yield();
  EXPECT_EQ(cuda_sim::CallCount("cudaMemcpyAsync"), copies);
  stalled.Resume();
}

TEST(OrderTest, ALoadedTensorDoesNotWaitForLaterWork) {
  SKIP_WITHOUT_SIMULATOR();
  const TempFolder folder;
  const std::string path = folder.path() + "/model.safetensors";
  SaveSafetensors(path, {{"a", FromVector({1.F}, kCpu)}});
  const Tensor loaded = LoadSafetensors(path, kGpu0).at("a");
  const Stalled stalled(ContextStream(kGpu0));
  const Tensor busy = Zeros({1}, DType::kFloat32, kGpu0);
  EXPECT_FALSE(stalled.Blocks([&] { loaded.data<const float>(); }));
}

TEST(OrderTest, ReleaseWaitsForWorkDeclaredOnAStreamThatWasGivenBack) {
  SKIP_WITHOUT(kGpu0);
  const Stream lender(kGpu0);
  {
    const Tensor tensor = PinEmpty({1}, DType::kFloat32);
    tensor.data<float>(Stream::Borrow(kGpu0, lender.native_handle()));
  }
  memory::Release(kPinned);
  EXPECT_EQ(memory::GetStats(kPinned).reserved, 0);
}

TEST(OrderTest, TheOldestOfManyPendingUsesIsStillWaitedFor) {
  SKIP_WITHOUT_SIMULATOR();
  constexpr int kCount = 100;
  const Stream stream(kGpu0);
  const Tensor tensor = Empty({kCount}, DType::kFloat32, kGpu0, stream);
  const Stalled stalled(stream);
  for (int i = 0; i < kCount; ++i) tensor.Slice(i, i + 1).Fill(1, stream);
  EXPECT_TRUE(stalled.Blocks([&] { tensor.Slice(0, 1).data<const float>(); }));
}

TEST(OrderTest, AnUploadWaitsForWorkDeclaredOnPageableMemory) {
  SKIP_WITHOUT(kGpu0);
  const Stream stream(kGpu0);
  const Tensor device = FromVector({7.F}, kGpu0);
  const Tensor host = FromVector({1.F}, kCpu);
  cuda::QueueCopy(RefOf(stream), kCpu, host.data<float>(stream), kGpu0,
                  device.data<const float>(stream), sizeof(float));
  EXPECT_EQ(host.ToAsync(kGpu0, Stream(kGpu0)).item<float>(), 7);
}

TEST(OrderTest, ABlockingCastOnADeviceHasFinishedWhenItReturns) {
  SKIP_WITHOUT_SIMULATOR();
  const Tensor source = FromVector({1.F}, kGpu0);
  const Tensor target = Empty({1}, DType::kFloat64, kGpu0);
  EXPECT_TRUE(Stalled(ContextStream(kGpu0)).Blocks([&] { target.CopyFrom(source); }));
}

TEST(OrderTest, KernelsKeepTheirScratchMemoryUntilTheyHaveRun) {
  SKIP_WITHOUT_SIMULATOR();
  SetFlag("use_system_allocator", "true");  // So that each block goes back alone.
  const Stream stream(kGpu0);
  const Tensor one = Full({1, 1}, 1, DType::kFloat32, kGpu0);
  const Stalled stalled(stream);
  // Too many tensors for their table to fit in the kernel's parameters.
  const Tensor norm = GlobalNorm(std::vector<Tensor>(400, one), kGpu0, {.stream = stream});
  const Tensor product = Matmul(one, one, {.stream = stream});
  ContextStream(kGpu0).Wait();
  memory::Release(kGpu0);
  stalled.Resume();
  EXPECT_EQ(norm.item<float>(), 20);
  EXPECT_EQ(product.item<float>(), 1);
}

TEST(OrderTest, MergedFreeBlocksWaitForTheLaterOfTheirUses) {
  SKIP_WITHOUT_SIMULATOR();
  const Stream stream(kGpu0);
  Tensor first = Zeros({300'000}, DType::kUInt8, kGpu0, stream);
  const Event first_done = stream.Record();
  const Stalled stalled(stream);
  Zeros({300'000}, DType::kUInt8, kGpu0, stream);
  first = {};
  first_done.Wait();
  EXPECT_EQ(memory::Release(kGpu0), 0);
}

TEST(OrderTest, TheLibrarysWorkOnAStreamThatWasGivenBackNeedsNoWaitForTheDevice) {
  SKIP_WITHOUT_SIMULATOR();
  const Stream lender(kGpu0);
  const Tensor tensor =
      Full({1}, 3, DType::kFloat32, kGpu0, Stream::Borrow(kGpu0, lender.native_handle()));
  const std::int64_t before = cuda_sim::CallCount("cudaDeviceSynchronize");
  EXPECT_EQ(tensor.item<float>(), 3);
  EXPECT_EQ(cuda_sim::CallCount("cudaDeviceSynchronize"), before);
}

TEST(OrderTest, AFullPoolTakesTheBlockOfWhicheverStreamFinishes) {
  SKIP_WITHOUT_SIMULATOR();
  const Stream streams[] = {Stream(kGpu0), Stream(kGpu0)};
  for (const Stream& held : streams) {
    memory::SetLimit(kPinned, 0);
    memory::SetLimit(kPinned, 2 * kMiB);
    const Stalled stalled(held);
    for (const Stream& stream : streams) {
      // More work than the pool's first few polls let the simulator finish.
      for (int i = 0; i < 100; ++i) Zeros({1}, DType::kUInt8, kGpu0, stream);
      memory::Alloc(kPinned, kMiB, stream);
    }
    EXPECT_FALSE(stalled.Blocks([] { memory::Alloc(kPinned, kMiB); }));
  }
}

}  // namespace
}  // namespace paddle_lite::test
