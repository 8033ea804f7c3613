// The only way to call the CUDA runtime. runtime.cc makes the calls, and no_runtime.cc stands in
// for it in a build without CUDA. A call names its device, leaves the thread's own as it was, and
// throws Error unless it is noexcept.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "platform/place.h"

struct CUstream_st;
struct CUevent_st;
struct CUgraph_st;
struct CUgraphExec_st;

namespace paddle_lite::cuda {

// Devices past this many are not used.
inline constexpr int kMaxDevices = 64;

struct DeviceInfo {
  std::string name;
  std::size_t total_memory = 0;
  int multiprocessors = 0;
  int compute_capability = 0;
};

struct StreamRef {
  int device = 0;
  CUstream_st* handle = nullptr;
};

struct EventRef {
  int device = 0;
  CUevent_st* handle = nullptr;
};

struct CapturedWork {
  int device = 0;
  CUgraph_st* handle = nullptr;
};

// One that can be launched.
struct GraphRef {
  int device = 0;
  CUgraphExec_st* handle = nullptr;
};

int DeviceCount();
// Why DeviceCount is 0, as a clause.
std::string WhyNoDevices();
// True in a child forked after CUDA was initialised. There, no call reaches CUDA.
bool LostToFork() noexcept;
// The same, or the process is exiting and the runtime has shut down. Nothing is left to clean up.
bool IsGone() noexcept;
// Throws kUnavailable, with the reason, unless the device can be used.
void RequireDevice(int device);

// Makes the device current on this thread, until the result is dropped there.
std::shared_ptr<void> SelectDevice(int device);

// Creates no context.
DeviceInfo GetDeviceInfo(int device);
std::size_t FreeMemory(int device);

// Both return null when out of memory.
void* Malloc(int device, std::size_t bytes);
void* HostAlloc(std::size_t bytes);
void Free(int device, void* pointer) noexcept;
void HostFree(void* pointer) noexcept;

// Where CUDA says that `pointer` lives. Memory that it does not know is on the CPU.
Place PlaceOf(int device, const void* pointer);

StreamRef CreateStream(int device);
void DestroyStream(StreamRef stream) noexcept;
// Throws unless another's stream is on its stated device and means the same on every thread.
// Returns a number that no other stream has had, unless the stream is being captured.
std::optional<std::uint64_t> IdentifyBorrowed(StreamRef stream);
bool IsCapturing(StreamRef stream);
bool IsIdle(StreamRef stream);
void Synchronize(StreamRef stream);
void SynchronizeDevice(int device);
// Each device that has a context. It does not start CUDA.
void SynchronizeDevicesInUse();

EventRef CreateEvent(int device);
void DestroyEvent(EventRef event) noexcept;
void Record(EventRef event, StreamRef stream);
bool IsDone(EventRef event);
void Synchronize(EventRef event);
void QueueWait(StreamRef stream, EventRef event);

// The thread that begins a capture ends it. Even if EndCapture throws, the capture is over.
void BeginCapture(StreamRef stream);
bool IsCaptureBroken(StreamRef stream);
CapturedWork EndCapture(StreamRef stream);
void AbandonCapture(StreamRef stream) noexcept;
// Takes `work` over, even if it throws.
GraphRef Instantiate(CapturedWork work);
void LaunchGraph(GraphRef graph, StreamRef stream);
void DestroyGraph(GraphRef graph) noexcept;

// At least one of the places is a device.
void QueueCopy(StreamRef stream, Place dst_place, void* dst, Place src_place, const void* src,
               std::size_t bytes);
void QueueMemset(StreamRef stream, void* dst, int byte, std::size_t bytes);
// `function` may not call CUDA.
void QueueHostFunction(StreamRef stream, void (*function)(void*), void* argument);

}  // namespace paddle_lite::cuda
