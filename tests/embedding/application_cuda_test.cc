// An application that makes CUDA calls of its own.
#include <cuda_runtime_api.h>

#include <thread>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

class ApplicationCuda : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(kGpu0);
    ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
    ASSERT_EQ(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking), cudaSuccess);
  }
  void TearDown() override {
    if (handle_ != nullptr) cudaStreamDestroy(handle_);
  }
  testing::AssertionResult EndsCaptureIntact() const {
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(handle_, &graph);
    if (graph != nullptr) cudaGraphDestroy(graph);
    return testing::AssertionResult(status == cudaSuccess) << cudaGetErrorName(status);
  }

  cudaStream_t handle_ = nullptr;
};

TEST_F(ApplicationCuda, OneThreadAlternatesDevicesAndKeepsItsOwn) {
  SKIP_WITHOUT(kGpu1);
  for (const int own : {1, 0}) {
    ASSERT_EQ(cudaSetDevice(own), cudaSuccess);
    Tensor tensor = FromVector({3.0F, 4.0F}, kPinned);
    for (const Place place : {kGpu0, kGpu1, kGpu0, kGpu1}) {
      tensor = tensor.ToAsync(place, Stream(place));
      EXPECT_EQ(GlobalNorm({tensor}, place).item<float>(), 5);
      memory::Release(place);
      int current = -1;
      EXPECT_EQ(cudaGetDevice(&current), cudaSuccess);
      EXPECT_EQ(current, own);
    }
  }
}

TEST_F(ApplicationCuda, OurFailedAllocationLeavesNoErrorAndTheApplicationsIsNotOurs) {
  const std::size_t too_much = 2 * memory::GetStats(kGpu0).limit;
  memory::SetLimit(kGpu0, 2 * too_much);
  EXPECT_THROW(memory::Alloc(kGpu0, too_much), Error);
  EXPECT_EQ(cudaPeekAtLastError(), cudaSuccess);
  void* pointer = nullptr;
  ASSERT_EQ(cudaMalloc(&pointer, too_much), cudaErrorMemoryAllocation);
  EXPECT_EQ(Full({1}, 7, DType::kInt32, kGpu0).item<int>(), 7);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
}

TEST_F(ApplicationCuda, TensorsOutliveABorrowedStream) {
  const Tensor tensor = Zeros({4}, DType::kUInt8, kGpu0);
  Tensor copy;
  {
    const Stream stream = Stream::Borrow(kGpu0, handle_);
    EXPECT_EQ(stream, Stream::Borrow(kGpu0, handle_));
    ASSERT_EQ(cudaMemsetAsync(tensor.data<void>(stream), 7, 4, handle_), cudaSuccess);
    copy = tensor.ToAsync(kPinned, stream);
  }
  ASSERT_EQ(cudaStreamDestroy(std::exchange(handle_, nullptr)), cudaSuccess);
  const CudaCalls device_waits("cudaDeviceSynchronize");
  EXPECT_EQ(ToVector<int>(copy), std::vector<int>(4, 7));
  device_waits.Expect(0);
  EXPECT_EQ(ToVector<int>(tensor), std::vector<int>(4, 7));
}

TEST_F(ApplicationCuda, TheLegacyStreamCanBeBorrowedButNotThePerThreadOne) {
  const Tensor tensor = Zeros({1}, DType::kUInt8, kGpu0);
  void* pointer = tensor.data<void>(Stream::Borrow(kGpu0, nullptr));
  ASSERT_EQ(cudaMemsetAsync(pointer, 7, 1, nullptr), cudaSuccess);
  EXPECT_EQ(tensor.item<int>(), 7);
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"cudaStreamPerThread"},
                     [] { Stream::Borrow(kGpu0, cudaStreamPerThread); }));
}

TEST_F(ApplicationCuda, ACaptureSurvivesOurAllocatingAndFreeing) {
  const Stream stream = Stream::Borrow(kGpu0, handle_);
  const auto work = [] {
    const Tensor pinned = Full({1 << 20}, 2, DType::kFloat32, kPinned);
    EXPECT_EQ(GlobalNorm({pinned.ToAsync(kGpu0, Stream(kGpu0))}, kGpu0).item<float>(), 2048);
    memory::Release(kGpu0);
    memory::Release(kPinned);
  };
  for (const auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal}) {
    const Tensor kept = Empty({4}, DType::kUInt8, kGpu0);
    void* pointer = kept.data<void>(stream);
    std::vector<Tensor> dropped = {Zeros({4}, DType::kUInt8, kGpu0, stream),
                                   PinEmpty({4}, DType::kUInt8)};
    dropped[1].CopyFromAsync(dropped[0], stream);
    dropped[0].Fill(1, stream);

    ASSERT_EQ(cudaStreamBeginCapture(handle_, mode), cudaSuccess);
    EXPECT_EQ(cudaMemsetAsync(pointer, 0, 4, handle_), cudaSuccess);
    dropped.clear();
    Empty({8 << 20}, DType::kUInt8, kGpu0, stream);
    work();
    std::jthread(work).join();
    EXPECT_TRUE(EndsCaptureIntact());
  }
}

TEST_F(ApplicationCuda, WorkOnACapturingStreamIsRefusedBeforeAnyDamage) {
  const Stream stream = Stream::Borrow(kGpu0, handle_);
  const Tensor tensor = Full({1}, 7, DType::kFloat32, kGpu0, stream);
  ASSERT_EQ(cudaStreamBeginCapture(handle_, cudaStreamCaptureModeGlobal), cudaSuccess);
  const std::vector<std::function<void()>> calls = {
      [&] { tensor.data<float>(stream); },
      [&] { tensor.Fill(1, stream); },
      [&] { tensor.ToAsync(kPinned, stream); },
      [&] { GlobalNorm({tensor}, kGpu0, {.stream = stream}); },
      [&] { tensor.item<float>(); },  // Its last write is on that stream, and has no event.
      [&] { stream.Record(); },
      [&] { stream.Wait(); },
  };
  for (const auto& call : calls) {
    EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"captured into a CUDA graph"}, call));
  }
  EXPECT_TRUE(EndsCaptureIntact());
  EXPECT_EQ(tensor.item<float>(), 7);
}

TEST_F(ApplicationCuda, ACapturingStreamGetsNoUntrackedBlock) {
  const Stream stream = Stream::Borrow(kGpu0, handle_);
  const memory::Allocation earlier = memory::Alloc(kGpu0, 256);
  ASSERT_EQ(cudaStreamBeginCapture(handle_, cudaStreamCaptureModeGlobal), cudaSuccess);
  for (const Place place : {kGpu0, kPinned}) {
    EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"captured"},
                       [&] { memory::Alloc(place, 256, stream); }));
  }
  EXPECT_TRUE(
      Throws(ErrorCode::kPreconditionNotMet, {"captured"}, [&] { earlier.DeclareUse(stream); }));
  EXPECT_TRUE(EndsCaptureIntact());
}

}  // namespace
}  // namespace paddle_lite::test
