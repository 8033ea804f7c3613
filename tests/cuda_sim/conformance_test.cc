// The rules of devices, memory, streams and events; see conformance.h.
#include "tests/cuda_sim/conformance.h"

#include <cuda.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <set>
#include <thread>

namespace cuda_sim {
namespace {

// Holds a stream in a host function until opened. If a call that should not wait for the stream
// does, the gate gives way in the end, so that the test fails rather than hangs.
class Gate {
 public:
  explicit Gate(cudaStream_t stream) { EXPECT_OK(cudaLaunchHostFunc(stream, Hold, this)); }
  ~Gate() {
    Open();
    EXPECT_OK(cudaDeviceSynchronize());
    EXPECT_FALSE(gave_way_) << "a call waited for the stream behind the gate";
  }
  void Open() { open_ = true; }

 private:
  static void Hold(void* self) {
    auto& gate = *static_cast<Gate*>(self);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(15);
    while (!gate.open_ && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    gate.gave_way_ = !gate.open_;
  }

  std::atomic<bool> open_ = false;
  std::atomic<bool> gave_way_ = false;
};

bool HasContext(int device) {
  void* function = nullptr;
  EXPECT_OK(cudaGetDriverEntryPointByVersion("cuDevicePrimaryCtxGetState", &function, 12000,
                                             cudaEnableDefault));
  unsigned flags = 0;
  int active = 0;
  const auto get_state = reinterpret_cast<decltype(&cuDevicePrimaryCtxGetState)>(function);
  EXPECT_TRUE(get_state != nullptr && get_state(device, &flags, &active) == CUDA_SUCCESS);
  return active != 0;
}

TEST_F(Conformance, SettingADeviceCreatesItsContextAndAskingDoesNot) {
  const auto in_fresh_process = [last = devices_ - 1] {
    int device = -1;
    cudaDeviceProp properties{};
    cudaGetDevice(&device);
    cudaGetDeviceProperties(&properties, 0);
    if (HasContext(0)) return 1;
    cudaSetDevice(last);
    if (!HasContext(last)) return 2;
    return last > 0 && HasContext(0) ? 3 : 0;
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(in_fresh_process()), testing::ExitedWithCode(0), "");
}

TEST_F(Conformance, DevicesDescribeThemselves) {
  cudaDeviceProp properties{};
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_OK(cudaGetDeviceProperties(&properties, 0));
  EXPECT_OK(cudaMemGetInfo(&free, &total));
  EXPECT_EQ(total, properties.totalGlobalMem);
  EXPECT_LE(free, total);
  EXPECT_STRNE(properties.name, "");
  EXPECT_STATUS(cudaGetDeviceProperties(&properties, devices_), cudaErrorInvalidDevice);
}

TEST_F(Conformance, LastErrorIsPerThreadAndStaysUntilRead) {
  EXPECT_STATUS(cudaSetDevice(devices_), cudaErrorInvalidDevice);
  EXPECT_OK(cudaSetDevice(0));
  std::thread([] { EXPECT_OK(cudaPeekAtLastError()); }).join();
  EXPECT_STATUS(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  EXPECT_STATUS(cudaGetLastError(), cudaErrorInvalidDevice);
  EXPECT_OK(cudaGetLastError());
  EXPECT_STREQ(cudaGetErrorName(cudaErrorInvalidDevice), "cudaErrorInvalidDevice");
  EXPECT_STREQ(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory");
}

TEST_F(Conformance, AllocationsAreAlignedAndAFailedOneIsNotSticky) {
  void* pointer = nullptr;
  EXPECT_STATUS(cudaMalloc(&pointer, std::size_t{1} << 50), cudaErrorMemoryAllocation);
  for (const std::size_t size : {1, 257, 100001}) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(Device(size)) % 256, 0U);
  }
}

TEST_F(Conformance, EmptyCallsSucceedAndASecondFreeFails) {
  void* pointer = nullptr;
  EXPECT_OK(cudaMalloc(&pointer, 0));
  EXPECT_OK(cudaFree(pointer));
  EXPECT_OK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
  EXPECT_OK(cudaMalloc(&pointer, kSize));
  EXPECT_OK(cudaFree(pointer));
  EXPECT_STATUS(cudaFree(pointer), cudaErrorInvalidValue);
}

TEST_F(Conformance, PointersReportTheirKind) {
  const auto type = [](const void* pointer) {
    cudaPointerAttributes attributes{};
    EXPECT_OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
  };
  EXPECT_EQ(type(Device() + 7), cudaMemoryTypeDevice);
  EXPECT_EQ(type(Pinned() + 7), cudaMemoryTypeHost);
  EXPECT_EQ(type(&devices_), cudaMemoryTypeUnregistered);
  EXPECT_OK(cudaPeekAtLastError());
}

TEST_F(Conformance, BlockingUploadConsumesItsPageableSource) {
  for (const std::size_t size : {std::size_t{1}, kSize, (std::size_t{3} << 20) + 17}) {
    unsigned char* device = Device(size + 3) + 3;
    Bytes bytes = Pattern(size);
    EXPECT_OK(cudaMemcpy(device, bytes.data(), size, cudaMemcpyHostToDevice));
    bytes.assign(size, 0);
    EXPECT_OK(cudaMemcpy(bytes.data(), device, size, cudaMemcpyDeviceToHost));
    EXPECT_TRUE(bytes == Pattern(size)) << size;
  }
}

TEST_F(Conformance, BlockingUploadFromPinnedMemoryHasLanded) {
  unsigned char* pinned = Pinned();
  unsigned char* device = Device();
  EXPECT_OK(cudaMemset(pinned, 5, kSize));
  EXPECT_EQ(pinned[kSize - 1], 5);
  EXPECT_OK(cudaMemcpy(device, pinned, kSize, cudaMemcpyHostToDevice));
  EXPECT_EQ(Download(device, NewStream()), Bytes(kSize, 5));
}

TEST_F(Conformance, HostToHostCopyHasFinishedOnReturn) {
  unsigned char* pinned = Pinned();
  EXPECT_OK(cudaMemcpyAsync(pinned, Pattern().data(), kSize, cudaMemcpyHostToHost, NewStream()));
  EXPECT_EQ(Bytes(pinned, pinned + kSize), Pattern());
}

TEST_F(Conformance, AStreamRunsInOrderAndPollingEnds) {
  cudaStream_t stream = NewStream();
  unsigned char* pinned = Pinned();
  unsigned char* first = Device();
  unsigned char* second = Device();
  EXPECT_OK(cudaStreamQuery(stream));
  Gate gate(stream);
  EXPECT_OK(cudaMemcpyAsync(first, pinned, kSize, cudaMemcpyHostToDevice, stream));
  EXPECT_OK(cudaMemsetAsync(first + 1, 9, 2, stream));
  EXPECT_OK(cudaMemcpyAsync(second, first, kSize, cudaMemcpyDeviceToDevice, stream));
  std::memset(pinned, 4, kSize);  // The gate still holds the upload back.
  EXPECT_STATUS(cudaStreamQuery(stream), cudaErrorNotReady);
  gate.Open();
  while (cudaStreamQuery(stream) == cudaErrorNotReady) std::this_thread::yield();
  EXPECT_EQ(Download(second, NewStream(), 4), (Bytes{4, 9, 9, 4}));
}

TEST_F(Conformance, TheLegacyStreamOrdersWithBlockingStreams) {
  cudaStream_t blocking = NewStream(cudaStreamDefault);
  unsigned char* device = Device();
  EXPECT_OK(cudaMemset(device, 1, kSize));
  EXPECT_EQ(Download(device, blocking), Bytes(kSize, 1));
  EXPECT_OK(cudaMemsetAsync(device, 2, kSize, blocking));
  EXPECT_EQ(Download(device, nullptr), Bytes(kSize, 2));
  EXPECT_OK(cudaMemsetAsync(device, 3, kSize, cudaStreamPerThread));
  EXPECT_EQ(Download(device, cudaStreamLegacy), Bytes(kSize, 3));
}

TEST_F(Conformance, TheLegacyStreamIgnoresNonBlockingStreams) {
  cudaStream_t stream = NewStream();
  unsigned char* device = Device();
  const Gate gate(stream);
  EXPECT_OK(cudaMemset(device, 1, kSize));
  EXPECT_EQ(Download(device, nullptr), Bytes(kSize, 1));
  EXPECT_STATUS(cudaStreamQuery(stream), cudaErrorNotReady);
}

TEST_F(Conformance, AnUnrecordedEventIsComplete) {
  cudaEvent_t event = NewEvent();
  EXPECT_OK(cudaEventQuery(event));
  EXPECT_OK(cudaEventSynchronize(event));
  EXPECT_OK(cudaStreamWaitEvent(NewStream(), event));
}

TEST_F(Conformance, AWaitUsesTheRecordCurrentAtTheCall) {
  cudaStream_t producer = NewStream();
  cudaStream_t consumer = NewStream();
  cudaEvent_t event = NewEvent();
  unsigned char* device = Device();
  EXPECT_OK(cudaMemsetAsync(device, 1, kSize, producer));
  EXPECT_OK(cudaEventRecord(event, producer));
  EXPECT_OK(cudaStreamWaitEvent(consumer, event));
  const Gate gate(producer);
  EXPECT_OK(cudaEventRecord(event, producer));
  EXPECT_EQ(Download(device, consumer), Bytes(kSize, 1));
  EXPECT_STATUS(cudaEventQuery(event), cudaErrorNotReady);
}

TEST_F(Conformance, DestroyingBusyHandlesNeitherBlocksNorCancels) {
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  unsigned char* device = Device();
  EXPECT_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  EXPECT_OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  {
    const Gate gate(stream);
    EXPECT_OK(cudaMemsetAsync(device, 6, kSize, stream));
    EXPECT_OK(cudaEventRecord(event, stream));
    EXPECT_OK(cudaEventDestroy(event));
    EXPECT_OK(cudaStreamDestroy(stream));
  }
  EXPECT_EQ(Download(device, nullptr), Bytes(kSize, 6));
}

TEST_F(Conformance, AHostFunctionRunsAfterEarlierWorkWithoutAWait) {
  struct Probe {
    unsigned char* pinned;
    std::atomic<int> seen = -1;
  } probe{Pinned()};
  cudaStream_t stream = NewStream();
  EXPECT_OK(cudaMemsetAsync(probe.pinned, 8, kSize, stream));
  EXPECT_OK(cudaLaunchHostFunc(
      stream,
      [](void* data) {
        auto* target = static_cast<Probe*>(data);
        target->seen = target->pinned[0];
      },
      &probe));
  while (probe.seen < 0) std::this_thread::yield();
  EXPECT_EQ(probe.seen, 8);
}

TEST_F(Conformance, AHostFunctionHoldsBackLaterWorkAndEndsBeforeAWaitDoes) {
  cudaStream_t stream = NewStream();
  unsigned char* pinned = Pinned();
  unsigned char* device = Device();
  const auto increment = [](void* byte) { ++*static_cast<unsigned char*>(byte); };
  pinned[0] = 1;
  EXPECT_OK(cudaLaunchHostFunc(stream, increment, pinned));
  EXPECT_OK(cudaMemcpyAsync(device, pinned, 1, cudaMemcpyHostToDevice, stream));
  EXPECT_OK(cudaLaunchHostFunc(stream, increment, pinned));
  EXPECT_OK(cudaStreamSynchronize(stream));
  EXPECT_EQ(pinned[0], 3);
  EXPECT_EQ(Download(device, stream, 1), Bytes{2});
}

TEST_F(Conformance, AProcessCannotOpenOrCloseItsOwnExport) {
  unsigned char* memory = Device();
  cudaIpcMemHandle_t handle = {};
  EXPECT_OK(cudaIpcGetMemHandle(&handle, memory));
  void* opened = nullptr;
  EXPECT_NE(cudaIpcOpenMemHandle(&opened, handle, cudaIpcMemLazyEnablePeerAccess), cudaSuccess);
  EXPECT_NE(cudaIpcCloseMemHandle(memory), cudaSuccess);
}

TEST_F(Conformance, OnlyDeviceMemoryCanBeExported) {
  Bytes pageable(kSize);
  cudaIpcMemHandle_t handle = {};
  EXPECT_STATUS(cudaIpcGetMemHandle(&handle, pageable.data()), cudaErrorInvalidValue);
}

TEST_F(Conformance, HostMemoryIsRegisteredOnceAndOutlivesThat) {
  Bytes own = Pattern();
  constexpr unsigned kFlags = cudaHostRegisterPortable | cudaHostRegisterMapped;
  void* on_device = nullptr;
  EXPECT_OK(cudaHostRegister(own.data(), kSize, kFlags));
  EXPECT_STATUS(cudaHostRegister(own.data(), kSize, kFlags), cudaErrorHostMemoryAlreadyRegistered);
  EXPECT_OK(cudaHostGetDevicePointer(&on_device, own.data(), 0));
  EXPECT_NE(on_device, nullptr);
  EXPECT_OK(cudaHostUnregister(own.data()));
  EXPECT_STATUS(cudaHostUnregister(own.data()), cudaErrorHostMemoryNotRegistered);
  EXPECT_EQ(own, Pattern());
}

TEST_F(Conformance, NotReadyIsNoErrorAndAFinishedQueryOrdersTheHost) {
  cudaStream_t stream = NewStream();
  cudaEvent_t event = NewEvent();
  unsigned char* pinned = Pinned();
  unsigned char* device = Device();
  EXPECT_OK(cudaMemsetAsync(device, 4, kSize, stream));
  Gate gate(stream);
  EXPECT_OK(cudaMemcpyAsync(pinned, device, kSize, cudaMemcpyDeviceToHost, stream));
  EXPECT_OK(cudaEventRecord(event, stream));
  EXPECT_STATUS(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_STATUS(cudaStreamQuery(stream), cudaErrorNotReady);
  EXPECT_OK(cudaPeekAtLastError());
  gate.Open();
  while (cudaEventQuery(event) == cudaErrorNotReady) std::this_thread::yield();
  EXPECT_EQ(Bytes(pinned, pinned + kSize), Bytes(kSize, 4));
}

TEST_F(Conformance, AnEventOutlivesItsStream) {
  cudaStream_t stream = nullptr;
  cudaEvent_t event = NewEvent();
  unsigned char* device = Device();
  EXPECT_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  EXPECT_OK(cudaMemsetAsync(device, 5, kSize, stream));
  EXPECT_OK(cudaEventRecord(event, stream));
  EXPECT_OK(cudaStreamDestroy(stream));
  EXPECT_OK(cudaEventSynchronize(event));
  EXPECT_EQ(Download(device, NewStream()), Bytes(kSize, 5));
}

// A handle may come back, so only the id tells a new stream from a destroyed one.
TEST_F(Conformance, AStreamsIdIsStableAndNeverReused) {
  const auto id_of = [](cudaStream_t stream) {
    unsigned long long id = 0;
    EXPECT_OK(cudaStreamGetId(stream, &id));
    return id;
  };
  EXPECT_EQ(id_of(nullptr), id_of(cudaStreamLegacy));
  std::set seen = {id_of(nullptr)};
  for (int i = 0; i < 100; ++i) {
    cudaStream_t stream = nullptr;
    EXPECT_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    EXPECT_TRUE(seen.insert(id_of(stream)).second);
    EXPECT_FALSE(seen.insert(id_of(stream)).second);
    EXPECT_OK(cudaStreamDestroy(stream));
  }
}

TEST_F(Conformance, AnAsyncFreeFollowsTheStreamsWork) {
  cudaStream_t stream = NewStream();
  unsigned char* kept = Device();
  void* block = nullptr;
  EXPECT_OK(cudaMallocAsync(&block, kSize, stream));
  EXPECT_OK(cudaMemsetAsync(block, 2, kSize, stream));
  EXPECT_OK(cudaMemcpyAsync(kept, block, kSize, cudaMemcpyDeviceToDevice, stream));
  EXPECT_OK(cudaFreeAsync(block, stream));
  EXPECT_EQ(Download(kept, stream), Bytes(kSize, 2));
}

TEST_F(TwoDeviceConformance, MemoryKeepsItsKindAndDeviceWhicheverIsCurrent) {
  void* pinned = nullptr;
  EXPECT_OK(cudaSetDevice(1));
  EXPECT_OK(cudaHostAlloc(&pinned, kSize, cudaHostAllocPortable));
  const unsigned char* device = Device();
  EXPECT_OK(cudaSetDevice(0));
  cudaPointerAttributes attributes{};
  EXPECT_OK(cudaPointerGetAttributes(&attributes, device + 7));
  EXPECT_EQ(attributes.type, cudaMemoryTypeDevice);
  EXPECT_EQ(attributes.device, 1);
  EXPECT_OK(cudaPointerGetAttributes(&attributes, pinned));
  EXPECT_EQ(attributes.type, cudaMemoryTypeHost);
  EXPECT_OK(cudaFreeHost(pinned));
}

TEST_F(TwoDeviceConformance, AStreamOfOneDeviceMayCopyToAndFromTheOthersMemory) {
  EXPECT_OK(cudaSetDevice(1));
  unsigned char* remote = Device();
  EXPECT_OK(cudaSetDevice(0));
  cudaStream_t stream = NewStream();
  unsigned char* local = Device();
  EXPECT_OK(cudaMemsetAsync(local, 9, kSize, stream));
  EXPECT_OK(cudaMemcpyPeerAsync(remote, 1, local, 0, kSize, stream));
  EXPECT_OK(cudaMemsetAsync(local, 0, kSize, stream));
  EXPECT_EQ(Download(remote, stream), Bytes(kSize, 9));
}

TEST_F(TwoDeviceConformance, PeerAccessIsEnabledOnceInEachDirection) {
  for (const int device : {0, 1}) {
    int can = 0;
    EXPECT_OK(cudaDeviceCanAccessPeer(&can, device, 1 - device));
    if (can == 0) GTEST_SKIP() << "the devices have no peer access";
    EXPECT_OK(cudaSetDevice(device));
    EXPECT_OK(cudaDeviceEnablePeerAccess(1 - device, 0));
    EXPECT_STATUS(cudaDeviceEnablePeerAccess(1 - device, 0), cudaErrorPeerAccessAlreadyEnabled);
  }
}

TEST_F(TwoDeviceConformance, TheCurrentDeviceIsPerThreadAndStartsAtZero) {
  int device = -1;
  EXPECT_OK(cudaSetDevice(1));
  std::thread([&] { EXPECT_OK(cudaGetDevice(&device)); }).join();
  EXPECT_EQ(device, 0);
  EXPECT_OK(cudaStreamGetDevice(NewStream(), &device));
  EXPECT_EQ(device, 1);
}

TEST_F(TwoDeviceConformance, EventsRecordOnTheirOwnDeviceAndOrderAnyOther) {
  cudaStream_t producer = NewStream();
  cudaEvent_t event = NewEvent();
  unsigned char* source = Device();
  EXPECT_OK(cudaMemsetAsync(source, 3, kSize, producer));
  EXPECT_OK(cudaEventRecord(event, producer));
  EXPECT_OK(cudaSetDevice(1));
  cudaStream_t consumer = NewStream();
  unsigned char* target = Device();
  EXPECT_STATUS(cudaEventRecord(event, consumer), cudaErrorInvalidResourceHandle);
  EXPECT_OK(cudaStreamWaitEvent(consumer, event));
  EXPECT_OK(cudaMemcpyPeerAsync(target, 1, source, 0, kSize, consumer));
  EXPECT_EQ(Download(target, consumer), Bytes(kSize, 3));
}

}  // namespace
}  // namespace cuda_sim
