// runtime.h and virtual_memory.h for a build without CUDA: there are no devices.
#include "platform/base/fail.h"
#include "platform/cuda/ipc.h"
#include "platform/cuda/runtime.h"
#include "platform/cuda/virtual_memory.h"

namespace paddle_lite::cuda {
namespace {

[[noreturn]] void Refuse(int device) {
  Fail(ErrorCode::kUnavailable, "cuda:", device, " is not available: ", WhyNoDevices(), ".");
}

}  // namespace

int DeviceCount() { return 0; }
std::string WhyNoDevices() {
  return "paddle_lite was built without CUDA, as " PADDLE_LITE_WHY_NO_CUDA;
}
bool LostToFork() noexcept { return false; }
bool IsGone() noexcept { return false; }
void RequireDevice(int device) { Refuse(device); }

std::shared_ptr<void> SelectDevice(int device) { Refuse(device); }
DeviceInfo GetDeviceInfo(int device) { Refuse(device); }
std::size_t FreeMemory(int device) { Refuse(device); }

void* Malloc(int device, std::size_t) { Refuse(device); }
void* HostAlloc(std::size_t) { Refuse(0); }
void Free(int, void*) noexcept {}
void HostFree(void*) noexcept {}
void* MapHostMemory(int device, void*, std::size_t) { Refuse(device); }
Place PlaceOf(int device, const void*) { Refuse(device); }

StreamRef CreateStream(int device) { Refuse(device); }
void DestroyStream(StreamRef) noexcept {}
std::optional<std::uint64_t> IdentifyBorrowed(StreamRef stream) { Refuse(stream.device); }
bool IsCapturing(StreamRef stream) { Refuse(stream.device); }
bool IsIdle(StreamRef stream) { Refuse(stream.device); }
void Synchronize(StreamRef stream) { Refuse(stream.device); }
void SynchronizeDevice(int device) { Refuse(device); }
void SynchronizeDevicesInUse() {}

EventRef CreateEvent(int device) { Refuse(device); }
void DestroyEvent(EventRef) noexcept {}
void Record(EventRef event, StreamRef) { Refuse(event.device); }
bool IsDone(EventRef event) { Refuse(event.device); }
void Synchronize(EventRef event) { Refuse(event.device); }
void QueueWait(StreamRef stream, EventRef) { Refuse(stream.device); }

void BeginCapture(StreamRef stream) { Refuse(stream.device); }
bool IsCaptureBroken(StreamRef stream) { Refuse(stream.device); }
CapturedWork EndCapture(StreamRef stream) { Refuse(stream.device); }
void AbandonCapture(StreamRef) noexcept {}
GraphRef Instantiate(CapturedWork work) { Refuse(work.device); }
void LaunchGraph(GraphRef graph, StreamRef) { Refuse(graph.device); }
void DestroyGraph(GraphRef) noexcept {}

void QueueCopy(StreamRef stream, Place, void*, Place, const void*, std::size_t) {
  Refuse(stream.device);
}
void QueueMemset(StreamRef stream, void*, int, std::size_t) { Refuse(stream.device); }
void QueueHostFunction(StreamRef stream, void (*)(void*), void*) { Refuse(stream.device); }

std::size_t MappingGranule(int device) { Refuse(device); }
std::byte* ReserveAddresses(int device, std::size_t, std::size_t) { Refuse(device); }
void FreeAddresses(int, Region) noexcept {}
bool MapHandle(int device, Region, std::span<const int>) { Refuse(device); }
bool UnmapHandle(int, Region) noexcept { return false; }
bool GrantAccess(int device, std::span<const Region>, int) { Refuse(device); }

}  // namespace paddle_lite::cuda
