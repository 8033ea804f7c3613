// Tensors keep their uses in order, whatever the streams do.
#include <optional>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using Ints = std::vector<int>;

class TensorOrder : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_SIMULATOR();
    stream_.emplace(kGpu0);
  }
  const Stream& stream() const { return *stream_; }

 private:
  std::optional<Stream> stream_;
};

TEST_F(TensorOrder, ADroppedPinnedSourceIsNotReusedEarly) {
  const Stalled stalled(stream());
  const Tensor row =
      FromVector(Ints{1, 2, 3, 4}, kPinned).Reshape({2, 2}).Slice(1, 2).ToAsync(kGpu0, stream());
  const Tensor next = FromVector(Ints{9, 9, 9, 9}, kPinned);
  stalled.Resume();
  EXPECT_EQ(ToVector<int>(row), Ints({3, 4}));
}

TEST_F(TensorOrder, ADroppedDeviceSourceIsNotReusedEarly) {
  for (const int count : {4, 1 << 20}) {
    const Stalled stalled(stream());
    const Tensor copy = FromVector(Ints(count, 1), kGpu0).ToAsync(kPinned, stream());
    const Tensor next = FromVector(Ints(count, 9), kGpu0);
    stalled.Resume();
    EXPECT_TRUE(ToVector<int>(copy) == Ints(count, 1));
  }
}

TEST_F(TensorOrder, AReusedBlockRemembersTheWorkOfItsEarlierLife) {
  const Tensor nines = FromVector(Ints(4, 9), kPinned);
  Tensor first = FromVector(Ints(4, 1), kGpu0);
  const void* address = first.data<void>();
  const Stalled stalled(ContextStream(kGpu0));
  const Tensor copy = first.ToAsync(kPinned, ContextStream(kGpu0));
  first = Tensor();
  const Tensor second = Empty({4}, DType::kInt32, kGpu0);
  second.CopyFromAsync(nines, stream());
  EXPECT_TRUE(stalled.Blocks([&] { stream().Wait(); }));
  EXPECT_EQ(second.data<void>(), address);
  EXPECT_EQ(ToVector<int>(copy), Ints(4, 1));
}

TEST_F(TensorOrder, HostAccessWaitsForADownload) {
  const Tensor device = FromVector(Ints{1, 2}, kGpu0);
  const Stalled stalled(stream());
  const Tensor pinned = device.ToAsync(kPinned, stream());
  EXPECT_TRUE(stalled.Blocks([&] { EXPECT_EQ(pinned.HostView().data<const int>()[1], 2); }));
}

TEST_F(TensorOrder, AnUploadHoldsUpHostWritesButNotReads) {
  const Tensor pinned = FromVector(Ints{1, 2, 3, 4}, kPinned);
  const Stalled stalled(stream());
  const Tensor device = pinned.Slice(0, 2).ToAsync(kGpu0, stream());
  EXPECT_EQ(pinned.data<const int>()[0], 1);
  pinned.Slice(2, 4).data<int>()[0] = 7;
  EXPECT_TRUE(stalled.Blocks([&] { pinned.data<int>()[0] = 9; }));
  EXPECT_EQ(ToVector<int>(device), Ints({1, 2}));
}

TEST_F(TensorOrder, HostAccessDoesNotWaitForLaterWork) {
  const Tensor device = FromVector(Ints{1, 2}, kGpu0);
  const Tensor early = device.ToAsync(kPinned, stream());
  const Stalled stalled(stream());
  const Tensor late = device.ToAsync(kPinned, stream());
  EXPECT_FALSE(stalled.Blocks([&] { EXPECT_EQ(early.data<int>()[1], 2); }));
}

TEST_F(TensorOrder, ReadsFollowWritesAndWritesFollowReadsAcrossDevices) {
  const Stream other(kGpu1);
  const Tensor ones = FromVector(Ints{1}, kPinned);
  const Tensor twos = FromVector(Ints{2}, kPinned);
  const Stalled stalled(stream());
  const Tensor first = ones.ToAsync(kGpu0, stream());
  const Tensor second = first.ToAsync(kGpu1, other);
  first.CopyFromAsync(twos, ContextStream(kGpu0));
  EXPECT_TRUE(stalled.Blocks([&] { EXPECT_EQ(ToVector<int>(first), Ints{2}); }));
  EXPECT_EQ(ToVector<int>(second), Ints{1});
}

TEST_F(TensorOrder, ADeclarationCoversWorkQueuedAfterIt) {
  const Tensor source = FromVector(Ints{5}, kPinned);
  const Tensor device = FromVector(Ints{0}, kGpu0);
  int* pointer = device.data<int>(stream());
  device.ToAsync(kPinned, stream()).data<int>();  // The library's own work does not end it.
  memory::CopyAsync(kGpu0, pointer, kPinned, source.data<const int>(stream()), 4, stream());
  EXPECT_EQ(ToVector<int>(device), Ints{5});
}

TEST_F(TensorOrder, ADeclarationOrdersTheStreamAndNeverBlocks) {
  const Tensor source = FromVector(Ints{5}, kPinned);
  const Tensor back = FromVector(Ints{0}, kPinned);
  const Stream other(kGpu0);
  const Stalled stalled(stream());
  const Tensor device = source.ToAsync(kGpu0, stream());
  memory::CopyAsync(kPinned, back.data<int>(other), kGpu0, device.data<const int>(other), 4, other);
  EXPECT_TRUE(stalled.Blocks([&] { EXPECT_EQ(back.data<int>()[0], 5); }));
}

TEST_F(TensorOrder, ADeclarationOutlivesAShortBorrow) {
  const Tensor source = FromVector(Ints{5}, kPinned);
  const int* five = source.data<const int>();
  const Tensor device = FromVector(Ints{0}, kGpu0);
  const auto borrowed = [&] { return Stream::Borrow(kGpu0, stream().native_handle()); };
  for (int launch = 0; launch < 3; ++launch) {
    int* pointer = device.data<int>(borrowed());
    memory::CopyAsync(kGpu0, pointer, kPinned, five, 4, stream());
  }
  const std::int64_t waits = cuda_sim::CallCount("cudaDeviceSynchronize");
  EXPECT_EQ(ToVector<int>(device), Ints{5});
  EXPECT_EQ(cuda_sim::CallCount("cudaDeviceSynchronize"), waits + 1);

  {
    const memory::Allocation block = memory::Alloc(kGpu0, 4 * kMiB, borrowed());
    memory::CopyAsync(kGpu0, block.ptr(), kPinned, five, 4, stream());
  }
  EXPECT_GE(memory::Release(kGpu0), 4 * kMiB);  // The race checker objects if it is early.
}

TEST_F(TensorOrder, WrappedMemoryIsDeletedOnlyWhenStreamsAreDone) {
  const Tensor owner = FromVector(Ints{5}, kPinned);
  const Stalled stalled(stream());
  const auto scribble = [](void* data) { *static_cast<int*>(data) = 0; };
  Tensor wrapped = Wrap(owner.data<int>(), {1}, DType::kInt32, kPinned, {.deleter = scribble});
  const Tensor device = wrapped.ToAsync(kGpu0, stream());
  EXPECT_TRUE(stalled.Blocks([&] { wrapped = Tensor(); }));
  EXPECT_EQ(ToVector<int>(device), Ints{5});
}

TEST_F(TensorOrder, ManySlicesInFlightAllArrive) {
  Ints values(300);
  for (int i = 0; i < 300; ++i) values[i] = i;
  const Tensor device = FromVector(values, kGpu0);
  const Tensor pinned = FromVector(Ints(300, -1), kPinned);
  const Stream other(kGpu0);
  for (int i = 0; i < 300; ++i) {
    pinned.Slice(i, i + 1).CopyFromAsync(device.Slice(i, i + 1), i % 3 == 0 ? other : stream());
  }
  for (int i = 0; i < 300; ++i) ASSERT_EQ(*pinned.Slice(i, i + 1).data<const int>(), i);
}

TEST_F(TensorOrder, WorkOnOneDeviceStreamRecordsNoEvent) {
  const Tensor source = Empty({1000}, DType::kInt32, kGpu0, stream());
  const std::int64_t events = cuda_sim::CallCount("cudaEventRecord");
  for (int i = 0; i < 100; ++i) {
    const Tensor copy = Empty({1000}, DType::kInt32, kGpu0, stream());
    copy.CopyFromAsync(source, stream());
    copy.data<int>(stream());
  }
  stream().Wait();
  EXPECT_EQ(cuda_sim::CallCount("cudaEventRecord"), events);
}

}  // namespace
}  // namespace paddle_lite::test
