#include "platform/cuda/runtime.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "platform/base/fail.h"
#include "platform/base/log.h"
#include "platform/cuda/call.h"
#include "platform/cuda/peer_access.h"
#include "platform/os/fork.h"

namespace paddle_lite::cuda {
namespace {

constinit std::atomic<int> device_count{-1};
constinit std::atomic<cudaError_t> count_status{cudaSuccess};
constinit std::atomic<int> initialised_at_depth{-1};

bool LacksDriver(cudaError_t status) {
  return status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary;
}

// CUDA's versions are numbers such as 12080. A runtime starts on any driver of its major version,
// but cudaStreamGetDevice fails on one from before 12.8.
constexpr int kOldestDriverOfAnyBuild = 12080;
constexpr int kOldestDriver = std::max(kOldestDriverOfAnyBuild, CUDART_VERSION / 1000 * 1000);

std::string VersionText(int version) { return StrCat(version / 1000, ".", version % 1000 / 10); }

// The newest CUDA that the driver supports, or 0 if there is none.
int DriverVersion() {
  int version = 0;
  if (cudaDriverGetVersion(&version) != cudaSuccess) cudaGetLastError();
  return version;
}

bool IsTooOld(int driver) { return driver > 0 && driver < kOldestDriver; }

std::string WhyNoDriver() {
  const int driver = DriverVersion();
  if (!IsTooOld(driver)) return "there is no NVIDIA driver";
  return StrCat("the NVIDIA driver is too old: it supports CUDA ", VersionText(driver),
                ", and this build needs ", VersionText(kOldestDriver), ". Upgrade the driver",
                driver < kOldestDriverOfAnyBuild
                    ? ""
                    : ", or build with CUDA Toolkit " + VersionText(driver));
}

// The current device if it is in use, else any that is, else the current one.
int DeviceForPinning() {
  RequireDevice(0);
  int current = 0;
  Check(cudaGetDevice(&current), "cudaGetDevice", 0);
  if (InUse(current)) return current;
  for (int device = 0; device < DeviceCount(); ++device) {
    if (InUse(device)) return device;
  }
  return current;
}

bool IsOutOfMemory(cudaError_t status, const char* call, int device) {
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return true;
  }
  Check(status, call, device);
  return false;
}

bool IsReady(cudaError_t status, const char* call, int device) {
  if (status == cudaErrorNotReady) return false;
  Check(status, call, device);
  return true;
}

// Gives something back, with no caller to throw to and nothing to do once the runtime is gone.
// `release` runs at most once, since it may have worked and then reported an earlier error. The
// calls that lead up to it get a second try. Pinned memory has no device of its own.
template <typename Release>
void CleanUp(const char* call, std::optional<int> owner, const Release& release) noexcept {
  if (IsGone()) return;
  for (int tries_left = 2; tries_left > 0; --tries_left) {
    try {
      const int device = owner ? *owner : DeviceForPinning();
      const DeviceScope scope(device);
      tries_left = 1;
      Check(release(), call, device);
    } catch (const std::exception& error) {
      if (tries_left == 1) Log(LogLevel::kError, error.what());
    }
  }
}

}  // namespace

int DeviceCount() {
  if (LostToFork()) return 0;
  if (device_count < 0) {
    int count = 0;
    const cudaError_t status =
        IsTooOld(DriverVersion()) ? cudaErrorInsufficientDriver : cudaGetDeviceCount(&count);
    if (status != cudaSuccess) {
      cudaGetLastError();
      count = 0;
    }
    if (count > 0) initialised_at_depth = ForkDepth();
    count_status = status;
    // Any other failure may pass, so the next call asks again.
    if (status != cudaSuccess && status != cudaErrorNoDevice && !LacksDriver(status)) return 0;
    device_count = std::min(count, kMaxDevices);
  }
  return device_count;
}

std::string WhyNoDevices() {
  if (LostToFork()) {
    return "this process was forked after CUDA was initialised. Fork earlier, or spawn it afresh";
  }
  const cudaError_t status = count_status;
  if (LacksDriver(status)) return WhyNoDriver();
  if (status != cudaSuccess && status != cudaErrorNoDevice) {
    return StrCat("CUDA did not start: ", cudaGetErrorString(status));
  }
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return StrCat("the driver shows no GPU",
                visible == nullptr ? "" : " with CUDA_VISIBLE_DEVICES=" + Quote(visible));
}

bool LostToFork() noexcept {
  const int depth = initialised_at_depth.load(std::memory_order_relaxed);
  return depth >= 0 && depth != ForkDepth();
}

bool IsGone() noexcept {
  if (LostToFork()) return true;
  int current = 0;
  const cudaError_t status = cudaGetDevice(&current);
  if (status != cudaSuccess) cudaGetLastError();
  return status == cudaErrorCudartUnloading;
}

void RequireDevice(int device) {
  const int count = DeviceCount();
  if (device < count) return;
  Fail(ErrorCode::kUnavailable, "cuda:", device, " is not available: ",
       count == 0 ? WhyNoDevices() : StrCat("the last visible device is cuda:", count - 1), ".");
}

std::shared_ptr<void> SelectDevice(int device) { return std::make_shared<DeviceScope>(device); }

DeviceInfo GetDeviceInfo(int device) {
  RequireDevice(device);
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties", device);
  return {properties.name, properties.totalGlobalMem, properties.multiProcessorCount,
          properties.major * 10 + properties.minor};
}

std::size_t FreeMemory(int device) {
  const DeviceScope scope(device);
  std::size_t free = 0;
  std::size_t total = 0;
  Check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo", device);
  return free;
}

void* Malloc(int device, std::size_t bytes) {
  const DeviceScope scope(device);
  void* pointer = nullptr;
  return IsOutOfMemory(cudaMalloc(&pointer, bytes), "cudaMalloc", device) ? nullptr : pointer;
}

void* HostAlloc(std::size_t bytes) {
  const int device = DeviceForPinning();
  const DeviceScope scope(device);
  void* pointer = nullptr;
  const cudaError_t status = cudaHostAlloc(&pointer, bytes, cudaHostAllocPortable);
  // The arguments are good, so these too mean that the system would not pin so much.
  if (status == cudaErrorInvalidValue || status == cudaErrorOperatingSystem) {
    cudaGetLastError();
    return nullptr;
  }
  return IsOutOfMemory(status, "cudaHostAlloc", device) ? nullptr : pointer;
}

void Free(int device, void* pointer) noexcept {
  CleanUp("cudaFree", device, [&] { return cudaFree(pointer); });
}

void HostFree(void* pointer) noexcept {
  CleanUp("cudaFreeHost", std::nullopt, [&] { return cudaFreeHost(pointer); });
}

Place PlaceOf(int device, const void* pointer) {
  const DeviceScope scope(device);
  cudaPointerAttributes attributes{};
  Check(cudaPointerGetAttributes(&attributes, pointer), "cudaPointerGetAttributes", device);
  if (attributes.type == cudaMemoryTypeUnregistered) return CPUPlace();
  if (attributes.type == cudaMemoryTypeHost) return CUDAPinnedPlace();
  return CUDAPlace(attributes.device);
}

StreamRef CreateStream(int device) {
  const DeviceScope scope(device);
  StreamRef stream{device};
  Check(cudaStreamCreateWithFlags(&stream.handle, cudaStreamNonBlocking),
        "cudaStreamCreateWithFlags", device);
  return stream;
}

void DestroyStream(StreamRef stream) noexcept {
  CleanUp("cudaStreamDestroy", stream.device, [&] { return cudaStreamDestroy(stream.handle); });
}

std::optional<std::uint64_t> IdentifyBorrowed(StreamRef stream) {
  if (stream.handle == cudaStreamPerThread) {
    Fail(ErrorCode::kInvalidArgument,
         "cudaStreamPerThread cannot be borrowed: it is a different stream on each thread. "
         "Create a stream and borrow that.");
  }
  if (IsCapturing(stream)) return std::nullopt;  // Asking about it could end the capture.
  const DeviceScope scope(stream.device);
  int device = 0;
  Check(cudaStreamGetDevice(stream.handle, &device), "cudaStreamGetDevice", stream.device);
  if (device != stream.device) {
    Fail(ErrorCode::kInvalidArgument, "The stream to borrow is on cuda:", device,
         ", not on cuda:", stream.device, ".");
  }
  unsigned long long id = 0;  // NOLINT(google-runtime-int)
  Check(cudaStreamGetId(stream.handle, &id), "cudaStreamGetId", stream.device);
  return id;
}

bool IsCapturing(StreamRef stream) {
  // Every allocation asks. The question is allowed in any capture mode, so it needs only the
  // device.
  RequireDevice(stream.device);
  int current = 0;
  Check(cudaGetDevice(&current), "cudaGetDevice", stream.device);
  std::optional<DeviceScope> scope;
  if (current != stream.device) scope.emplace(stream.device);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  const cudaError_t status = cudaStreamIsCapturing(stream.handle, &capture);
  // The legacy stream answers so while a stream that orders with it captures.
  if (status == cudaErrorStreamCaptureImplicit) {
    cudaGetLastError();
    return true;
  }
  Check(status, "cudaStreamIsCapturing", stream.device);
  return capture != cudaStreamCaptureStatusNone;
}

bool IsIdle(StreamRef stream) {
  const DeviceScope scope(stream.device);
  return IsReady(cudaStreamQuery(stream.handle), "cudaStreamQuery", stream.device);
}

void Synchronize(StreamRef stream) {
  const DeviceScope scope(stream.device);
  Check(cudaStreamSynchronize(stream.handle), "cudaStreamSynchronize", stream.device);
}

void SynchronizeDevice(int device) {
  const DeviceScope scope(device);
  Check(cudaDeviceSynchronize(), "cudaDeviceSynchronize", device);
}

void SynchronizeDevicesInUse() {
  if (LostToFork()) return;
  for (int device = 0; device < device_count; ++device) {
    if (InUse(device)) SynchronizeDevice(device);
  }
}

EventRef CreateEvent(int device) {
  const DeviceScope scope(device);
  EventRef event{device};
  Check(cudaEventCreateWithFlags(&event.handle, cudaEventDisableTiming), "cudaEventCreateWithFlags",
        device);
  return event;
}

void DestroyEvent(EventRef event) noexcept {
  CleanUp("cudaEventDestroy", event.device, [&] { return cudaEventDestroy(event.handle); });
}

void Record(EventRef event, StreamRef stream) {
  const DeviceScope scope(stream.device);
  Check(cudaEventRecord(event.handle, stream.handle), "cudaEventRecord", stream.device);
}

bool IsDone(EventRef event) {
  const DeviceScope scope(event.device);
  return IsReady(cudaEventQuery(event.handle), "cudaEventQuery", event.device);
}

void Synchronize(EventRef event) {
  const DeviceScope scope(event.device);
  Check(cudaEventSynchronize(event.handle), "cudaEventSynchronize", event.device);
}

void QueueWait(StreamRef stream, EventRef event) {
  const DeviceScope scope(stream.device);
  Check(cudaStreamWaitEvent(stream.handle, event.handle, 0), "cudaStreamWaitEvent", stream.device);
}

void BeginCapture(StreamRef stream) {
  if (stream.handle == nullptr || stream.handle == cudaStreamLegacy) {
    Fail(ErrorCode::kInvalidArgument,
         "CUDA cannot capture its legacy default stream. Capture a Stream(place).");
  }
  const DeviceScope scope(stream.device);
  // In this mode CUDA refuses this thread's unsafe calls, and leaves other threads alone.
  Check(cudaStreamBeginCapture(stream.handle, cudaStreamCaptureModeThreadLocal),
        "cudaStreamBeginCapture", stream.device);
}

bool IsCaptureBroken(StreamRef stream) {
  const DeviceScope scope(stream.device);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  Check(cudaStreamIsCapturing(stream.handle, &capture), "cudaStreamIsCapturing", stream.device);
  return capture == cudaStreamCaptureStatusInvalidated;
}

CapturedWork EndCapture(StreamRef stream) {
  CapturedWork work{stream.device};
  try {
    const DeviceScope scope(stream.device);
    Check(cudaStreamEndCapture(stream.handle, &work.handle), "cudaStreamEndCapture", stream.device);
  } catch (...) {
    AbandonCapture(stream);  // In case the failure came before its end.
    throw;
  }
  return work;
}

void AbandonCapture(StreamRef stream) noexcept {
  if (IsGone()) return;
  for (int tries_left = 2; tries_left > 0; --tries_left) {
    try {
      if (!IsCapturing(stream)) return;
      const DeviceScope scope(stream.device);
      cudaGraph_t graph = nullptr;
      if (cudaStreamEndCapture(stream.handle, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      cudaGetLastError();
    } catch (const std::exception& error) {
      if (tries_left == 1) Log(LogLevel::kError, error.what());
    }
  }
}

GraphRef Instantiate(CapturedWork work) {
  const auto destroy = [&](CUgraph_st* handle) {
    CleanUp("cudaGraphDestroy", work.device, [&] { return cudaGraphDestroy(handle); });
  };
  const std::unique_ptr<CUgraph_st, decltype(destroy)> owned(work.handle, destroy);
  const DeviceScope scope(work.device);
  GraphRef graph{work.device};
  Check(cudaGraphInstantiate(&graph.handle, work.handle, 0), "cudaGraphInstantiate", work.device);
  return graph;
}

void LaunchGraph(GraphRef graph, StreamRef stream) {
  const DeviceScope scope(stream.device);
  Check(cudaGraphLaunch(graph.handle, stream.handle), "cudaGraphLaunch", stream.device);
}

void DestroyGraph(GraphRef graph) noexcept {
  CleanUp("cudaGraphExecDestroy", graph.device, [&] { return cudaGraphExecDestroy(graph.handle); });
}

void QueueCopy(StreamRef stream, Place dst_place, void* dst, Place src_place, const void* src,
               std::size_t bytes) {
  const DeviceScope scope(stream.device);
  const bool to_device = is_gpu_place(dst_place);
  const bool from_device = is_gpu_place(src_place);
  if (to_device && from_device && dst_place != src_place) {
    EnablePeerAccess(src_place.device(), dst_place.device());
    EnablePeerAccess(dst_place.device(), src_place.device());
    Check(
        cudaMemcpyPeerAsync(dst, dst_place.device(), src, src_place.device(), bytes, stream.handle),
        "cudaMemcpyPeerAsync", stream.device);
    return;
  }
  const cudaMemcpyKind kind = !to_device    ? cudaMemcpyDeviceToHost
                              : from_device ? cudaMemcpyDeviceToDevice
                                            : cudaMemcpyHostToDevice;
  Check(cudaMemcpyAsync(dst, src, bytes, kind, stream.handle), "cudaMemcpyAsync", stream.device);
}

void QueueMemset(StreamRef stream, void* dst, int byte, std::size_t bytes) {
  const DeviceScope scope(stream.device);
  Check(cudaMemsetAsync(dst, byte, bytes, stream.handle), "cudaMemsetAsync", stream.device);
}

void QueueHostFunction(StreamRef stream, void (*function)(void*), void* argument) {
  const DeviceScope scope(stream.device);
  Check(cudaLaunchHostFunc(stream.handle, function, argument), "cudaLaunchHostFunc", stream.device);
}

}  // namespace paddle_lite::cuda
