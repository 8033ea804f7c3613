// What the library still guarantees after one CUDA call has failed.
#include <cuda_runtime_api.h>

#include <optional>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

class RecoveryTest : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_SIMULATOR(); }
};

TEST_F(RecoveryTest, TheCallersDeviceComesBack) {
  const Stream stream(kGpu0);
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  cuda_sim::FailNth("cuDevicePrimaryCtxGetState", 1, cudaErrorUnknown);
  EXPECT_TRUE(Throws(ErrorCode::kExternal, {"cuDevicePrimaryCtxGetState"}, [&] { stream.Wait(); }));
  cuda_sim::FailNth("cudaSetDevice", 2, cudaErrorUnknown);
  stream.Wait();
  int device = -1;
  EXPECT_EQ(cudaGetDevice(&device), cudaSuccess);
  EXPECT_EQ(device, 1);
  EXPECT_EQ(cudaSetDevice(0), cudaSuccess);
}

TEST_F(RecoveryTest, AFailureOnTheWayToACleanUpLeaksNothing) {
  const std::int64_t before = cuda_sim::LiveStreams();
  std::optional<Stream> stream(kGpu0);
  cuda_sim::FailNth("cudaThreadExchangeStreamCaptureMode", 1, cudaErrorUnknown);
  stream.reset();
  EXPECT_NE(cuda_sim::LastFault(), "");
  EXPECT_EQ(cuda_sim::LiveStreams(), before);
}

TEST_F(RecoveryTest, AFailedStartIsTriedAgain) {
  InFreshProcess([] {
    cuda_sim::FailNth("cudaGetDeviceCount", 1, cudaErrorUnknown);
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"did not start"}, [] { Stream{kGpu0}; }));
    EXPECT_NO_THROW(Stream{kGpu0});
  });
}

TEST_F(RecoveryTest, AFailedCopyToPageableMemoryDoesNotLandLater) {
  const Tensor device = FromVector({7.F}, kGpu0);
  float target = 0;
  cuda_sim::FailNth("cudaStreamSynchronize", 1, cudaErrorUnknown);
  EXPECT_TRUE(Throws(ErrorCode::kExternal, {"cudaStreamSynchronize"}, [&] {
    memory::CopyAsync(kCpu, &target, kGpu0, device.data<const float>(), sizeof(float),
                      ContextStream(kGpu0));
  }));
  target = 1;
  ContextStream(kGpu0).Wait();
  EXPECT_EQ(target, 1);
}

TEST_F(RecoveryTest, ABlockingCopyThatFailsHalfWayLeavesNothingQueued) {
  const memory::Allocation block = memory::Alloc(kGpu0, kMiB);
  const std::vector<char> source(kMiB);
  cuda_sim::FailNth("cudaMemcpyAsync", 2, cudaErrorUnknown);
  EXPECT_TRUE(Throws(ErrorCode::kExternal, {"cudaMemcpyAsync"},
                     [&] { memory::Copy(kGpu0, block.ptr(), kCpu, source.data(), kMiB); }));
  EXPECT_EQ(cudaStreamQuery(ContextStream(kGpu0).native_handle()), cudaSuccess);
}

TEST_F(RecoveryTest, WrappedMemoryThatACapturingStreamUsesIsDeletedLater) {
  const Stream stream(kGpu0);
  const memory::Allocation block = memory::Alloc(kGpu0, sizeof(float), stream);
  bool deleted = false;
  Tensor wrapped =
      Wrap(block.ptr(), {1}, DType::kFloat32, kGpu0, {.deleter = [&](void*) { deleted = true; }});
  wrapped.Fill(1, stream);
  const auto wrap_something_else = [] {
    float value = 0;
    Wrap(&value, {1}, DType::kFloat32, kCpu, {.deleter = [](void*) {}});
  };
  ASSERT_EQ(cudaStreamBeginCapture(stream.native_handle(), cudaStreamCaptureModeGlobal),
            cudaSuccess);
  wrapped = {};
  wrap_something_else();
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream.native_handle(), &graph), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  EXPECT_FALSE(deleted);
  stream.Wait();
  wrap_something_else();
  EXPECT_TRUE(deleted);
}

TEST_F(RecoveryTest, ABlockWhoseFillFailsStaysWithTheStreamsThatUseIt) {
  SetFlag("init_allocated_mem", "true");
  const Stream own(kGpu0);
  const Stream other(kGpu1);
  memory::Alloc(kGpu0, 4, own);
  for (const auto& [stream, call] :
       {std::pair(own, "cudaMemsetAsync"), std::pair(other, "cudaStreamWaitEvent")}) {
    cuda_sim::FailNth(call, 1, cudaErrorUnknown);
    EXPECT_THROW(memory::Alloc(kGpu0, 4, stream), Error);
    EXPECT_NO_THROW(memory::Alloc(kGpu0, 4, Stream(kGpu0)));  // Its fill would race.
  }
}

TEST_F(RecoveryTest, ACopyThatWasQueuedBeforeTheFailureIsStillTracked) {
  const Tensor device = FromVector({7.F}, kGpu0);
  const Tensor pinned = FromVector({1.F}, kPinned);
  cuda_sim::FailNth("cudaEventRecord", 1, cudaErrorUnknown);
  EXPECT_THROW(pinned.CopyFromAsync(device, ContextStream(kGpu0)), Error);
  EXPECT_EQ(*pinned.data<const float>(), 7);
}

TEST_F(RecoveryTest, ACopyThatFailsBetweenItsOperandsForgetsNoEarlierUse) {
  const Tensor target = PinEmpty({1}, DType::kFloat32);
  const Stream stream(kGpu0);
  const Stalled stalled(stream);
  target.CopyFromAsync(Full({1}, 7, DType::kFloat32, kGpu0, stream), stream);
  const Tensor source = Full({1}, 1, DType::kFloat32, kGpu0, stream);
  cuda_sim::FailNth("cudaStreamWaitEvent", 2, cudaErrorUnknown);
  EXPECT_THROW(target.CopyFromAsync(source, Stream(kGpu0)), Error);
  stalled.Resume();
  EXPECT_EQ(*target.data<const float>(), 7);
}

TEST_F(RecoveryTest, AStagingBufferOutlivesTheUploadThatFailedAfterQueueingIt) {
  const memory::Allocation block = memory::Alloc(kGpu0, sizeof(float));
  const float source = 1;
  const Stalled stalled(ContextStream(kGpu0));
  cuda_sim::FailNth("cudaEventRecord", 1, cudaErrorUnknown);
  EXPECT_THROW(
      memory::CopyAsync(kGpu0, block.ptr(), kCpu, &source, sizeof(float), ContextStream(kGpu0)),
      Error);
  EXPECT_EQ(memory::Release(kPinned), 0);
}

}  // namespace
}  // namespace paddle_lite::test
