// Tensors and pools forget streams that have ended, and a backlog costs each call the same.
#include <cuda_runtime_api.h>

#include <optional>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

constexpr int kRequests = 1000;

class ShortStreams : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_SIMULATOR();
    ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
    weight_ = Full({64}, 1, DType::kFloat32, kGpu0);
  }

  // Makes the requests, and checks what CUDA holds after each and that the last cost no more.
  static void ExpectFlat(int most_events, const std::function<void()>& request) {
    const std::int64_t streams = cuda_sim::LiveStreams();
    const std::int64_t events = cuda_sim::LiveEvents();
    std::vector<std::int64_t> calls;
    for (int i = 0; i <= kRequests; ++i) {
      if (i % (kRequests / 5) == 0) calls.push_back(cuda_sim::CallCount("*"));
      request();
      ASSERT_EQ(cuda_sim::LiveStreams(), streams) << "after request " << i;
      ASSERT_LE(cuda_sim::LiveEvents(), events + most_events) << "after request " << i;
    }
    EXPECT_LE(calls[5] - calls[4], (calls[1] - calls[0]) * 5 / 4);
  }

  static void OnStreamOfTheHost(const std::function<void(const Stream&)>& work) {
    cudaStream_t handle = nullptr;
    ASSERT_EQ(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), cudaSuccess);
    work(Stream::Borrow(kGpu0, handle));
    ASSERT_EQ(cudaStreamSynchronize(handle), cudaSuccess);
    ASSERT_EQ(cudaStreamDestroy(handle), cudaSuccess);
  }

  Tensor weight_;
};

TEST_F(ShortStreams, AWeightForgetsItsReaders) {
  ExpectFlat(8, [&] {
    const Stream stream(kGpu0);
    weight_.data<const float>(stream);
    stream.Wait();
  });
}

TEST_F(ShortStreams, APoolForgetsThem) {
  for (const Place place : {kGpu0, kPinned}) {
    ExpectFlat(32, [&] {
      const Stream stream(kGpu0);
      memory::Alloc(place, 256, stream);
      stream.Wait();
    });
  }
}

TEST_F(ShortStreams, TheyNeedNotBeWaitedFor) {
  ExpectFlat(48, [&] {
    const Stream stream(kGpu0);
    weight_.Clone(stream);
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    weight_.Clone(stream);
  });
}

TEST_F(ShortStreams, BorrowedOnesAreForgottenToo) {
  ExpectFlat(400, [&] {
    Tensor outlives_its_stream;
    OnStreamOfTheHost([&](const Stream& stream) {
      weight_.data<const float>(stream);
      memory::Alloc(kGpu0, 256, stream);
      outlives_its_stream.mutable_data<float>({64}, kGpu0, stream);
    });
  });
}

TEST_F(ShortStreams, WorkOutlivesItsStream) {
  std::optional<Stream> stream(std::in_place, kGpu0);
  CUstream_st* const handle = stream->native_handle();
  void* const data = weight_.data<void>(*stream);
  const Stream gate(kGpu0);
  const Stalled stalled(gate);
  stream->WaitFor(gate.Record());
  ASSERT_EQ(cudaMemsetAsync(data, 0, weight_.nbytes(), handle), cudaSuccess);
  stream.reset();
  EXPECT_TRUE(stalled.Blocks([&] { EXPECT_EQ(weight_.Slice(0, 1).item<float>(), 0); }));
}

TEST_F(ShortStreams, AForgottenBorrowedStreamIsStillWaitedFor) {
  // The later streams read other bytes, or waiting for them would wait for the first too.
  const Tensor front = weight_.Slice(0, 32);
  const Tensor back = weight_.Slice(32, 64);
  const Tensor copy = PinEmpty({32}, DType::kFloat32);
  const Stream lender(kGpu0);
  const Stalled stalled(lender);
  const void* const data = front.data<const void>(Stream::Borrow(kGpu0, lender.native_handle()));
  memory::CopyAsync(kPinned, copy.data<void>(lender), kGpu0, data, copy.nbytes(), lender);
  for (int i = 0; i < 300; ++i) {
    OnStreamOfTheHost([&](const Stream& stream) { back.data<const float>(stream); });
  }
  EXPECT_TRUE(stalled.Blocks([&] { front.Fill(0); }));
  EXPECT_EQ(ToVector<float>(copy), std::vector<float>(32, 1));
}

TEST_F(ShortStreams, UploadsBehindAStalledStreamCostTheSameEach) {
  const Stream stream(kGpu0);
  const Stalled stalled(stream);
  const auto calls_for = [&](int uploads) {
    const std::int64_t before = cuda_sim::CallCount("*");
    for (int i = 0; i < uploads; ++i) PinEmpty({2048}, DType::kUInt8).ToAsync(kGpu0, stream);
    return cuda_sim::CallCount("*") - before;
  };
  SetFlag("use_system_allocator", "true");  // Each small block looks for room, as a large one does.
  const std::int64_t first = calls_for(100);
  calls_for(400);
  EXPECT_LE(calls_for(100), first * 5 / 4);
}

}  // namespace
}  // namespace paddle_lite::test
