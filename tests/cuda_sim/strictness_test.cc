// What the simulator does beyond CUDA's promises: its checks, its lateness and its controls.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <set>
#include <stdexcept>
#include <thread>

#include "tests/cuda_sim/control.h"
#include "tests/cuda_sim/fixture.h"
#include "tests/cuda_sim/virtual_fixture.h"

namespace cuda_sim {
namespace {

// Reads a byte that queued work may write, out of TSan's sight.
[[gnu::no_sanitize_thread, gnu::noinline]] int Peek(const unsigned char* byte) { return *byte; }

class Strictness : public CudaFixture {
 protected:
  void SetUp() override {
    ASSERT_TRUE(IsLoaded()) << "Run this suite under pl_cuda_sim";
    EXPECT_OK(cudaGetDeviceCount(&devices_));
  }
};

// Each death test runs in a new process, in which nothing has used CUDA yet.
class FreshProcessDeathTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(IsLoaded()) << "Run this suite under pl_cuda_sim";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  // Expects `body` to return true and to print nothing.
  static void ExpectInFreshProcess(const std::function<bool()>& body) {
    EXPECT_EXIT(std::exit(body() ? 0 : 1), testing::ExitedWithCode(0), "^$");
  }
};

TEST_F(Strictness, AMappingHoldsGarbageAndIsClosedUntilItIsOpened) {
  Reservation range(2);
  for (int round = 0; round < 2; ++round) {
    EXPECT_DRIVER_OK(range.Map(0, 1));
    EXPECT_STATUS(cudaMemset(range.Pointer(0), 0, 1), cudaErrorInvalidValue);
    EXPECT_DRIVER_OK(range.Allow(0, 1));
    EXPECT_NE(Download(range.Pointer(0), nullptr), Bytes(kSize, 0));
    EXPECT_OK(cudaMemset(range.Pointer(0), 0, kSize));
    EXPECT_STATUS(cudaMemset(range.Pointer(1) - 1, 0, 2), cudaErrorInvalidValue);
    EXPECT_STATUS(cudaFree(range.Pointer(0)), cudaErrorInvalidValue);
    EXPECT_OK(cudaDeviceSynchronize());
    EXPECT_OK(cudaSetDevice(1));
    char byte = 0;
    EXPECT_STATUS(cudaMemcpy(&byte, range.Pointer(0), 1, cudaMemcpyDefault), cudaErrorInvalidValue);
    EXPECT_OK(cudaSetDevice(0));
    range.Unmap(0);
    EXPECT_STATUS(cudaMemset(range.Pointer(0), 0, 1), cudaErrorInvalidValue);
  }
}

TEST_F(Strictness, FreshMemoryHoldsGarbageAroundWhatIsWritten) {
  constexpr std::size_t kLarge = 300000;
  unsigned char* device = Device(kLarge);
  EXPECT_OK(cudaMemset(device + 5, 0, kLarge / 2));
  const Bytes bytes = Download(device, nullptr, kLarge);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < kLarge; ++i)
    wrong += (bytes[i] == 0) != (i >= 5 && i < 5 + kLarge / 2);
  EXPECT_EQ(wrong, 0U);
  EXPECT_NE(*Pinned(), 0);
}

TEST_F(Strictness, ADeviceHoldsItsSizeAndNoMore) {
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_OK(cudaMemGetInfo(&free, &total));
  unsigned char* kept = Device();
  EXPECT_OK(cudaMemset(kept, 1, kSize));
  // Enough rounds to wrap around the address space, past the live allocation.
  for (int round = 0; round < 20; ++round) {
    void* rest = nullptr;
    void* extra = nullptr;
    EXPECT_OK(cudaMalloc(&rest, total - kSize));
    EXPECT_EQ(DeviceBytes(0), total);
    EXPECT_STATUS(cudaMalloc(&extra, 1), cudaErrorMemoryAllocation);
    unsigned char* last = static_cast<unsigned char*>(rest) + total - kSize - 1;
    EXPECT_OK(cudaMemset(last, round, 1));
    EXPECT_EQ(Download(last, nullptr, 1), Bytes(1, round));
    EXPECT_OK(cudaFree(rest));
  }
  EXPECT_EQ(Download(kept, nullptr), Bytes(kSize, 1));
  EXPECT_EQ(DeviceBytes(0), kSize);
  EXPECT_EQ(DeviceBytes(1), 0U);
  Pinned(123);
  EXPECT_EQ(PinnedBytes(), 123U);
}

TEST_F(Strictness, CopiesAreCheckedAgainstLiveAllocations) {
  unsigned char* device = Device();
  unsigned char* pinned = Pinned();
  void* freed = nullptr;
  EXPECT_OK(cudaMalloc(&freed, kSize));
  EXPECT_OK(cudaFree(freed));
  const auto upload = [](void* to, const void* from, std::size_t size) {
    return cudaMemcpyAsync(to, from, size, cudaMemcpyHostToDevice);
  };
  EXPECT_STATUS(upload(device + 1, pinned, kSize), cudaErrorInvalidValue);
  EXPECT_STATUS(upload(device - 1, pinned, 2), cudaErrorInvalidValue);
  EXPECT_STATUS(upload(device, pinned + 1, kSize), cudaErrorInvalidValue);
  EXPECT_STATUS(upload(device, pinned - 1, 2), cudaErrorInvalidValue);
  EXPECT_STATUS(upload(device, nullptr, 1), cudaErrorInvalidValue);
  EXPECT_STATUS(upload(device, pinned, SIZE_MAX), cudaErrorInvalidValue);
  EXPECT_STATUS(upload(device, freed, 1), cudaErrorInvalidValue);
  EXPECT_STATUS(upload(pinned, device, 1), cudaErrorInvalidValue);
  EXPECT_STATUS(cudaMemcpy(device, device + 1, 2, cudaMemcpyDeviceToDevice), cudaErrorInvalidValue);
  EXPECT_STATUS(cudaMemcpyPeerAsync(device, 1, Device(), 0, 1), cudaErrorInvalidValue);
  EXPECT_STATUS(cudaMemset(device, 0, kSize + 1), cudaErrorInvalidValue);
  EXPECT_STATUS(cudaFree(device + 1), cudaErrorInvalidValue);
  EXPECT_STATUS(cudaFree(pinned), cudaErrorInvalidValue);
}

TEST_F(Strictness, DestroyedHandlesAreRefused) {
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  EXPECT_OK(cudaStreamCreate(&stream));
  EXPECT_OK(cudaEventCreateWithFlags(&event, 0));
  EXPECT_OK(cudaStreamDestroy(stream));
  EXPECT_OK(cudaEventDestroy(event));
  EXPECT_STATUS(cudaEventRecord(NewEvent(), stream), cudaErrorInvalidResourceHandle);
  EXPECT_STATUS(cudaStreamWaitEvent(NewStream(), event), cudaErrorInvalidResourceHandle);
  EXPECT_STATUS(cudaStreamDestroy(stream), cudaErrorInvalidResourceHandle);
  EXPECT_STATUS(cudaEventDestroy(event), cudaErrorInvalidResourceHandle);
  EXPECT_THROW(Stall(stream), std::invalid_argument);
}

TEST_F(Strictness, AWaitRunsOnlyWhatItMust) {
  cudaStream_t stream = NewStream();
  cudaStream_t other = NewStream();
  cudaEvent_t event = NewEvent();
  unsigned char* pinned = Pinned();
  std::memset(pinned, 0, 3);
  EXPECT_OK(cudaMemsetAsync(pinned, 1, 1, other));
  EXPECT_OK(cudaMemsetAsync(pinned + 1, 1, 1, stream));
  EXPECT_OK(cudaEventRecord(event, stream));
  EXPECT_OK(cudaMemsetAsync(pinned + 2, 1, 1, stream));
  EXPECT_STATUS(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_OK(cudaEventSynchronize(event));
  for (const int i : {0, 1, 2}) EXPECT_EQ(Peek(pinned + i), i % 2);
}

TEST_F(Strictness, ABlockingPageableUploadLandsLate) {
  unsigned char* device = Device();
  EXPECT_OK(cudaMemcpy(device, Pattern().data(), kSize, cudaMemcpyHostToDevice));
  EXPECT_STATUS(cudaStreamQuery(nullptr), cudaErrorNotReady);
  EXPECT_EQ(Download(device, nullptr), Pattern());
}

TEST_F(Strictness, AnAsyncPageableUploadReadsItsSourceLate) {
  unsigned char* device = Device();
  Bytes bytes(kSize, 1);
  EXPECT_OK(cudaLaunchHostFunc(
      nullptr, [](void* data) { std::memset(data, 2, kSize); }, bytes.data()));
  EXPECT_OK(cudaMemcpyAsync(device, bytes.data(), kSize, cudaMemcpyHostToDevice));
  EXPECT_EQ(Download(device, nullptr), Bytes(kSize, 2));
}

TEST_F(Strictness, AHostToHostCopyOvertakesItsStream) {
  unsigned char* pinned = Pinned();
  std::memset(pinned, 1, 2);
  EXPECT_OK(cudaMemsetAsync(pinned, 2, 1));
  EXPECT_OK(cudaMemcpyAsync(pinned + 2, pinned + 1, 1, cudaMemcpyHostToHost));
  EXPECT_EQ(pinned[2], 1);
  EXPECT_EQ(Peek(pinned), 1);
}

TEST_F(Strictness, UnorderedStreamsRunInEitherOrder) {
  const cudaStream_t streams[] = {NewStream(), NewStream()};
  std::atomic<int> last = 0;
  std::set<int> winners;
  for (int round = 0; round < 64; ++round) {
    EXPECT_OK(cudaLaunchHostFunc(
        streams[0], [](void* out) { *static_cast<std::atomic<int>*>(out) = 0; }, &last));
    EXPECT_OK(cudaLaunchHostFunc(
        streams[1], [](void* out) { *static_cast<std::atomic<int>*>(out) = 1; }, &last));
    EXPECT_OK(cudaDeviceSynchronize());
    winners.insert(last);
  }
  EXPECT_EQ(winners.size(), 2U);
}

TEST_F(Strictness, AStallHoldsLaterWorkAndItsWaitersUntilResumed) {
  cudaStream_t stream = NewStream();
  cudaStream_t follower = NewStream();
  cudaEvent_t event = NewEvent();
  unsigned char* pinned = Pinned();
  EXPECT_OK(cudaMemsetAsync(pinned, 1, 1, stream));
  Stall(stream);
  EXPECT_OK(cudaStreamSynchronize(stream));
  EXPECT_OK(cudaEventRecord(event, stream));
  EXPECT_OK(cudaStreamWaitEvent(follower, event));
  EXPECT_OK(cudaMemsetAsync(pinned, 2, 1, follower));
  std::thread waiter([&] { EXPECT_OK(cudaStreamSynchronize(follower)); });
  while (BlockedThreads() == 0) std::this_thread::yield();
  for (int poll = 0; poll < 20; ++poll) EXPECT_STATUS(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_EQ(Peek(pinned), 1);
  Resume(stream);
  EXPECT_EQ(BlockedThreads(), 0);
  waiter.join();
  EXPECT_EQ(*pinned, 2);
}

TEST_F(Strictness, AHostFunctionMayNotCallCuda) {
  cudaError_t status = cudaSuccess;
  EXPECT_OK(cudaLaunchHostFunc(
      nullptr, [](void* out) { *static_cast<cudaError_t*>(out) = cudaFree(nullptr); }, &status));
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_STATUS(status, cudaErrorNotPermitted);
}

TEST_F(Strictness, AFaultFiresOnceAtItsNthUse) {
  const std::int64_t frees = CallCount("cudaFree");
  FailNth("cudaFree", 2, cudaErrorUnknown);
  EXPECT_OK(cudaFree(nullptr));
  EXPECT_OK(cudaSetDevice(0));
  EXPECT_STATUS(cudaFree(nullptr), cudaErrorUnknown);
  EXPECT_OK(cudaFree(nullptr));
  EXPECT_EQ(CallCount("cudaFree"), frees + 3);
  FailNth("*", 1, cudaErrorInvalidValue);
  EXPECT_STATUS(cudaSetDevice(0), cudaErrorInvalidValue);
  FailNth("*", 1, cudaErrorInvalidValue);
  ClearFaults();
  EXPECT_OK(cudaSetDevice(0));
  EXPECT_THROW(FailNth("cudaMaloc", 1, 2), std::invalid_argument);
}

TEST_F(Strictness, TheLastFaultIsNamedOnceItFires) {
  FailNth("*", 2, cudaErrorUnknown);
  EXPECT_OK(cudaSetDevice(0));
  EXPECT_EQ(LastFault(), "");
  EXPECT_STATUS(cudaFree(nullptr), cudaErrorUnknown);
  EXPECT_OK(cudaSetDevice(0));
  EXPECT_EQ(LastFault(), "cudaFree");
  FailNth("*", 1, cudaErrorUnknown);
  EXPECT_EQ(LastFault(), "");
  EXPECT_STATUS(cudaSetDevice(0), cudaErrorUnknown);
  ClearFaults();
  EXPECT_EQ(LastFault(), "");
}

TEST_F(Strictness, OnlyCreatedHandlesCountAsLive) {
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  EXPECT_OK(cudaStreamCreate(&stream));
  EXPECT_OK(cudaStreamSynchronize(cudaStreamPerThread));
  EXPECT_OK(cudaEventCreateWithFlags(&event, 0));
  NewEvent();
  EXPECT_EQ(LiveStreams(), 1);
  EXPECT_EQ(LiveEvents(), 2);
  EXPECT_OK(cudaStreamDestroy(stream));
  EXPECT_OK(cudaEventDestroy(event));
  EXPECT_EQ(LiveStreams(), 0);
  EXPECT_EQ(LiveEvents(), 1);
}

TEST_F(Strictness, AStickyFaultFailsEveryThreadUntilCleared) {
  Stall(nullptr);
  EXPECT_OK(cudaMemset(Device(), 0, 1));
  std::thread waiter([] { EXPECT_STATUS(cudaDeviceSynchronize(), cudaErrorIllegalAddress); });
  while (BlockedThreads() == 0) std::this_thread::yield();
  FailNth("cudaFree", 1, cudaErrorIllegalAddress);
  EXPECT_STATUS(cudaFree(nullptr), cudaErrorIllegalAddress);
  waiter.join();
  EXPECT_STATUS(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_STATUS(cudaFree(nullptr), cudaErrorIllegalAddress);
  ClearFaults();
  Resume(nullptr);
  EXPECT_OK(cudaDeviceSynchronize());
}

TEST_F(Strictness, WorkThatAStickyFaultOvertookNeverRuns) {
  char target = 1;
  EXPECT_OK(cudaMemcpyAsync(&target, Device(), 1, cudaMemcpyDeviceToHost, NewStream()));
  FailNth("cudaFree", 1, cudaErrorIllegalAddress);
  EXPECT_STATUS(cudaFree(nullptr), cudaErrorIllegalAddress);
  ClearFaults();
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(target, 1);
}

TEST_F(Strictness, ThreadsShareAStream) {
  cudaStream_t stream = NewStream();
  std::jthread threads[4];
  for (std::jthread& thread : threads) {
    thread = std::jthread([stream, device = Device()] {
      int calls = 0;
      for (int round = 1; round <= 100; ++round) {
        EXPECT_OK(cudaMemsetAsync(device, round, kSize, stream));
        EXPECT_OK(cudaLaunchHostFunc(
            stream, [](void* count) { ++*static_cast<int*>(count); }, &calls));
        EXPECT_EQ(Download(device, stream), Bytes(kSize, round));
        EXPECT_EQ(calls, round);
      }
    });
  }
}

TEST_F(Strictness, CallsInAForkedChildFailAndAreCounted) {
  const std::int64_t calls = CallCount("*");
  const pid_t child = fork();
  if (child == 0)
    _exit(cudaFree(nullptr) == cudaErrorInitializationError && CallCount("*") == calls + 1 ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST_F(FreshProcessDeathTest, AHostDereferenceOfDeviceMemoryFaults) {
  const auto dereference = [] {
    void* device = nullptr;
    if (cudaMalloc(&device, kSize) != cudaSuccess) return;
    std::signal(SIGSEGV, [](int) { _exit(SIGSEGV); });
    _exit(*static_cast<volatile char*>(device) == 0 ? 0 : 1);
  };
  EXPECT_EXIT(dereference(), testing::ExitedWithCode(SIGSEGV), "");
}

TEST_F(FreshProcessDeathTest, OnlyUseOfADeviceCreatesItsContext) {
  ExpectInFreshProcess([] {
    int number = 0;
    cudaDeviceProp properties{};
    cudaGetDeviceCount(&number);
    cudaGetDevice(&number);
    cudaGetDeviceProperties(&properties, 0);
    cudaSetDevice(1);
    if (HasContext(0) || !HasContext(1)) return false;
    std::thread([] {
      void* pinned = nullptr;
      cudaHostAlloc(&pinned, 1, cudaHostAllocPortable);
    }).join();
    return HasContext(0);
  });
}

TEST_F(FreshProcessDeathTest, VisibleDevicesSelectsByIndexOrUuid) {
  const auto expect_visible = [](const char* variable, int count, const char* first) {
    SCOPED_TRACE(variable);
    ExpectInFreshProcess([=] {
      setenv("CUDA_VISIBLE_DEVICES", variable, 1);
      int found = 0;
      cudaDeviceProp properties{};
      if (cudaGetDeviceCount(&found) == cudaErrorNoDevice) return count == 0;
      cudaGetDeviceProperties(&properties, 0);
      return found == count && std::strcmp(properties.name, first) == 0;
    });
  };
  for (const char* none : {"", "-1", "2", "0,0", "GPU-c0da", "GPU-12345678"})
    expect_visible(none, 0, "");
  expect_visible("1,0", 2, "Simulated GPU 1");
  expect_visible("0,-1,1", 1, "Simulated GPU 0");
  expect_visible("GPU-c0da0001", 1, "Simulated GPU 1");
  expect_visible("GPU-c0da0001-0000-0000-0000-000000000000,0", 2, "Simulated GPU 1");
}

TEST_F(FreshProcessDeathTest, ExitIsSilentAndLateCallsFindTheRuntimeUnloading) {
  ExpectInFreshProcess([] {
    std::atexit([] {
      if (cudaFree(nullptr) != cudaErrorCudartUnloading) _exit(1);
    });
    Stall(nullptr);
    return cudaLaunchHostFunc(
               nullptr, [](void*) { _exit(1); }, nullptr) == cudaSuccess;
  });
}

}  // namespace
}  // namespace cuda_sim
