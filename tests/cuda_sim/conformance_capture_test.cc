// The rules of graph capture; see conformance.h.
#include <thread>

#include "tests/cuda_sim/conformance.h"

namespace cuda_sim {
namespace {

class CaptureConformance : public Conformance {
 protected:
  static cudaError_t TryAllocation() {
    void* pointer = nullptr;
    const cudaError_t status = cudaMalloc(&pointer, kSize);
    return status == cudaSuccess ? cudaFree(pointer) : status;
  }

  static cudaError_t TryAllocationOnAnotherThread() {
    cudaError_t status = cudaSuccess;
    std::thread([&] { status = TryAllocation(); }).join();
    return status;
  }

  // Captures a fill and `during`, and returns how the capture ended.
  cudaError_t Capture(cudaStreamCaptureMode mode, const std::function<void(cudaStream_t)>& during,
                      unsigned flags = cudaStreamDefault) {
    cudaStream_t stream = NewStream(flags);
    unsigned char* device = Device();
    EXPECT_OK(cudaMemsetAsync(device, 1, kSize, stream));
    EXPECT_OK(cudaStreamBeginCapture(stream, mode));
    EXPECT_OK(cudaMemsetAsync(device, 2, kSize, stream));
    during(stream);
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream, &graph);
    EXPECT_EQ(graph != nullptr, status == cudaSuccess);
    if (graph != nullptr) EXPECT_OK(cudaGraphDestroy(graph));
    EXPECT_EQ(Download(device, stream), Bytes(kSize, 1)) << "captured work must not run";
    return status;
  }
};

TEST_F(CaptureConformance, EachLaunchRepeatsTheWorkAndOutlivesItsGraph) {
  cudaStream_t stream = NewStream();
  unsigned char* from = Device();
  unsigned char* to = Device();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  EXPECT_OK(cudaMemcpyAsync(to, from, kSize, cudaMemcpyDeviceToDevice, stream));
  EXPECT_OK(cudaMemsetAsync(from, 2, kSize, stream));
  EXPECT_OK(cudaStreamEndCapture(stream, &graph));
  EXPECT_OK(cudaGraphInstantiate(&executable, graph, 0));
  EXPECT_OK(cudaGraphDestroy(graph));

  EXPECT_OK(cudaMemsetAsync(from, 1, kSize, stream));
  EXPECT_OK(cudaGraphLaunch(executable, stream));
  EXPECT_EQ(Download(to, stream), Bytes(kSize, 1));
  EXPECT_OK(cudaGraphLaunch(executable, stream));
  EXPECT_OK(cudaGraphExecDestroy(executable));
  EXPECT_EQ(Download(to, stream), Bytes(kSize, 2));
}

TEST_F(CaptureConformance, AnEventFromBeforeACaptureCanBeWaitedForDuringIt) {
  cudaStream_t stream = NewStream();
  cudaStream_t other = NewStream();
  cudaEvent_t event = NewEvent();
  cudaGraph_t graph = nullptr;
  EXPECT_OK(cudaEventRecord(event, stream));
  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  std::thread([&] {
    EXPECT_OK(cudaStreamWaitEvent(other, event, 0));
    EXPECT_OK(cudaEventSynchronize(event));
    EXPECT_OK(cudaEventQuery(event));
  }).join();
  EXPECT_OK(cudaStreamEndCapture(stream, &graph));
  EXPECT_OK(cudaGraphDestroy(graph));
}

TEST_F(CaptureConformance, GlobalCaptureForbidsAllocationOnEveryThread) {
  EXPECT_STATUS(Capture(cudaStreamCaptureModeGlobal,
                        [](cudaStream_t stream) {
                          cudaStreamCaptureStatus status{};
                          EXPECT_OK(cudaStreamIsCapturing(stream, &status));
                          EXPECT_EQ(status, cudaStreamCaptureStatusActive);
                          EXPECT_STATUS(TryAllocationOnAnotherThread(),
                                        cudaErrorStreamCaptureUnsupported);
                          EXPECT_OK(cudaStreamIsCapturing(stream, &status));
                          EXPECT_EQ(status, cudaStreamCaptureStatusInvalidated);
                        }),
                cudaErrorStreamCaptureInvalidated);
}

TEST_F(CaptureConformance, ThreadLocalCaptureForbidsAllocationOnItsOwnThreadOnly) {
  EXPECT_OK(Capture(cudaStreamCaptureModeThreadLocal,
                    [](cudaStream_t) { EXPECT_OK(TryAllocationOnAnotherThread()); }));
  EXPECT_STATUS(Capture(cudaStreamCaptureModeThreadLocal,
                        [](cudaStream_t) {
                          EXPECT_STATUS(TryAllocation(), cudaErrorStreamCaptureUnsupported);
                        }),
                cudaErrorStreamCaptureInvalidated);
}

TEST_F(CaptureConformance, ARelaxedCaptureOrThreadMayAllocate) {
  EXPECT_OK(
      Capture(cudaStreamCaptureModeRelaxed, [](cudaStream_t) { EXPECT_OK(TryAllocation()); }));
  EXPECT_OK(Capture(cudaStreamCaptureModeGlobal, [](cudaStream_t) {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    EXPECT_OK(cudaThreadExchangeStreamCaptureMode(&mode));
    EXPECT_EQ(mode, cudaStreamCaptureModeGlobal);
    EXPECT_OK(TryAllocation());
    EXPECT_OK(cudaThreadExchangeStreamCaptureMode(&mode));
  }));
}

TEST_F(CaptureConformance, NoModeAllowsACallThatConflictsWithTheCapture) {
  cudaEvent_t event = NewEvent();
  const auto expect_invalidates = [&](const std::function<cudaError_t(cudaStream_t)>& call,
                                      cudaError_t error) {
    EXPECT_STATUS(Capture(cudaStreamCaptureModeRelaxed,
                          [&](cudaStream_t stream) {
                            EXPECT_OK(cudaEventRecord(event, stream));
                            EXPECT_STATUS(call(stream), error);
                          }),
                  cudaErrorStreamCaptureInvalidated);
  };
  expect_invalidates(cudaStreamSynchronize, cudaErrorStreamCaptureUnsupported);
  expect_invalidates(cudaStreamQuery, cudaErrorStreamCaptureUnsupported);
  expect_invalidates([](cudaStream_t) { return cudaDeviceSynchronize(); },
                     cudaErrorStreamCaptureUnsupported);
  expect_invalidates([&](cudaStream_t) { return cudaEventQuery(event); }, cudaErrorCapturedEvent);
  expect_invalidates([device = Device()](cudaStream_t) { return cudaMemsetAsync(device, 0, 1); },
                     cudaErrorStreamCaptureImplicit);
}

// The library makes every call in relaxed mode, on non-blocking streams.
TEST_F(CaptureConformance, ARelaxedThreadMayUseMemoryAndOtherStreams) {
  const auto work = [] {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    EXPECT_OK(cudaThreadExchangeStreamCaptureMode(&mode));
    void* device = nullptr;
    void* pinned = nullptr;
    cudaStream_t stream = nullptr;
    cudaEvent_t event = nullptr;
    EXPECT_OK(cudaMalloc(&device, kSize));
    EXPECT_OK(cudaHostAlloc(&pinned, kSize, cudaHostAllocPortable));
    EXPECT_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    EXPECT_OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));

    std::size_t free = 0;
    std::size_t total = 0;
    cudaPointerAttributes attributes{};
    int owner = -1;
    unsigned long long id = 0;
    EXPECT_OK(cudaMemGetInfo(&free, &total));
    EXPECT_OK(cudaPointerGetAttributes(&attributes, pinned));
    EXPECT_OK(cudaStreamGetDevice(stream, &owner));
    EXPECT_OK(cudaStreamGetId(stream, &id));

    EXPECT_OK(cudaMemsetAsync(device, 7, kSize, stream));
    EXPECT_OK(cudaMemcpyAsync(pinned, device, kSize, cudaMemcpyDeviceToHost, stream));
    EXPECT_OK(cudaLaunchHostFunc(
        stream, [](void*) {}, nullptr));
    EXPECT_OK(cudaEventRecord(event, stream));
    EXPECT_OK(cudaStreamWaitEvent(stream, event));
    EXPECT_OK(cudaEventSynchronize(event));
    EXPECT_OK(cudaEventQuery(event));
    EXPECT_EQ(Download(device, stream), Bytes(kSize, 7));
    EXPECT_OK(cudaStreamQuery(stream));

    EXPECT_OK(cudaEventDestroy(event));
    EXPECT_OK(cudaStreamDestroy(stream));
    EXPECT_OK(cudaFreeHost(pinned));
    EXPECT_OK(cudaFree(device));
    EXPECT_OK(cudaThreadExchangeStreamCaptureMode(&mode));
  };
  EXPECT_OK(Capture(cudaStreamCaptureModeGlobal, [&](cudaStream_t) { work(); }));
  EXPECT_OK(Capture(cudaStreamCaptureModeGlobal, [&](cudaStream_t) { std::thread(work).join(); }));
}

TEST_F(CaptureConformance, AskingWhetherTheLegacyStreamCapturesIsHarmless) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusActive;
  EXPECT_OK(Capture(cudaStreamCaptureModeGlobal, [&](cudaStream_t) {
    EXPECT_STATUS(cudaStreamIsCapturing(nullptr, &status), cudaErrorStreamCaptureImplicit);
  }));
  const auto ask = [&](cudaStream_t) { EXPECT_OK(cudaStreamIsCapturing(nullptr, &status)); };
  EXPECT_OK(Capture(cudaStreamCaptureModeGlobal, ask, cudaStreamNonBlocking));
  EXPECT_EQ(status, cudaStreamCaptureStatusNone);
}

}  // namespace
}  // namespace cuda_sim
