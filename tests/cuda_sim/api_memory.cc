// The CUDA calls that allocate, free, copy and fill memory.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>

#include "tests/cuda_sim/runtime.h"

namespace cuda_sim {
namespace {

// How much of a blocking upload from pageable memory is still in flight when the call returns.
constexpr std::size_t kStagedBytes = 1 << 20;

// A real free may wait for queued work but does not promise to, so relying on it is an error.
// This one waits only where that can deadlock.
cudaError_t Free(const char* name, void* pointer, MemoryKind kind) {
  return Call(name, Needs::kContext, [&](Runtime& runtime) {
    runtime.streams.CheckUnsafeCall();
    if (pointer == nullptr) return;
    runtime.scheduler.AwaitSpinningWork();
    const Range allocation = runtime.memory.AllocationAt(pointer, kind);
    Require(!runtime.memory.IsRegistered(pointer), cudaErrorInvalidValue,
            "the memory is from cudaHostRegister");
    if (runtime.memory.IsLent(allocation)) runtime.races.FreeOfLent(name, allocation);
    runtime.races.Free(name, allocation);
    Require(!runtime.races.raced(), cudaErrorIllegalAddress, "work may still use the memory");
    runtime.memory.Free(allocation);
  });
}

void RequireAccess(const Memory& memory, Range range, int device) {
  Require(memory.MayAccess(range, device), cudaErrorInvalidValue,
          "cuMemSetAccess has not opened the memory to the device");
}

// A non-empty copy whose ranges have been checked.
struct Copy {
  Copy(const Memory& memory, Range to_range, Range from_range, cudaMemcpyKind stated)
      : to(to_range), from(from_range), target(memory.Check(to)), source(memory.Check(from)) {
    Require(stated >= cudaMemcpyHostToHost && stated <= cudaMemcpyDefault,
            cudaErrorInvalidMemcpyDirection, "there is no such kind of copy");
    Require(stated == cudaMemcpyDefault || stated == kind(), cudaErrorInvalidValue,
            "the kind of copy does not match the pointers");
    Require(!to.Overlaps(from), cudaErrorInvalidValue, "the ranges overlap");
  }

  cudaMemcpyKind kind() const {
    const bool to_device = target.kind == MemoryKind::kDevice;
    if (source.kind == MemoryKind::kDevice)
      return to_device ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
    return to_device ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
  }

  void RequireAccessBy(const Memory& memory, int device) const {
    RequireAccess(memory, to, device);
    RequireAccess(memory, from, device);
  }

  void Run(Memory& memory) const {
    const std::byte* bytes = memory.Read(from);
    std::memcpy(memory.Write(to), bytes, to.size);
  }

  Operation Deferred(const char* name, Memory& memory) const {
    return {name, {{from, Access::kRead}, {to, Access::kWrite}}, [copy = *this, &memory] {
              copy.Run(memory);
            }};
  }

  Range to;
  Range from;
  Location target;
  Location source;
};

// Consumes the source now, as the driver's staging does, and leaves the last bytes to land late.
void UploadStaged(const char* name, Runtime& runtime, Stream& stream, const Copy& copy) {
  Memory& memory = runtime.memory;
  runtime.races.HostCopy(name, {copy.from, Access::kRead});
  const std::byte* source = memory.Read(copy.from);
  Range head = copy.to;
  head.size -= std::min(head.size, kStagedBytes);
  if (head.size > 0) std::memcpy(memory.Write(head), source, head.size);
  const Range tail(reinterpret_cast<void*>(head.end()), copy.to.size - head.size);
  runtime.streams.Submit(
      stream, {name,
               {{copy.to, Access::kWrite}},
               [&memory, tail, staged = std::vector(source + head.size, source + copy.from.size)] {
                 std::memcpy(memory.Write(tail), staged.data(), tail.size);
               }});
}

// Queues the fill and returns where it lands.
MemoryKind Fill(const char* name, Runtime& runtime, Stream& stream, Range range, int value) {
  Memory& memory = runtime.memory;
  const Location location = memory.Check(range);
  Require(location.kind != MemoryKind::kPageable, cudaErrorInvalidValue, "the memory is pageable");
  Require(location.kind == MemoryKind::kPinned || location.device == stream.device,
          cudaErrorInvalidValue, "the memory and the stream belong to different devices");
  RequireAccess(memory, range, stream.device);
  runtime.streams.Submit(stream, {name, {{range, Access::kWrite}}, [&memory, range, value] {
                                    std::memset(memory.Write(range), value, range.size);
                                  }});
  return location.kind;
}

}  // namespace

// C linkage makes these the functions that cuda_runtime_api.h declares, whatever the namespace.
extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    runtime.streams.CheckUnsafeCall();
    void*& result = Out(pointer);
    result = size == 0 ? nullptr : runtime.memory.AllocateDevice(ThisThread().device, size);
  });
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    runtime.streams.CheckUnsafeCall();
    Require(flags == cudaHostAllocDefault || flags == cudaHostAllocPortable, cudaErrorNotSupported,
            "the simulator has only default and portable pinned memory");
    void*& result = Out(pointer);
    result = size == 0 ? nullptr : runtime.memory.AllocatePinned(ThisThread().device, size);
  });
}

cudaError_t cudaFree(void* pointer) { return Free(__func__, pointer, MemoryKind::kDevice); }

cudaError_t cudaFreeHost(void* pointer) { return Free(__func__, pointer, MemoryKind::kPinned); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    Out(free) = runtime.config.device_bytes - runtime.memory.device_bytes(ThisThread().device);
    Out(total) = runtime.config.device_bytes;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    const Location location = runtime.memory.Find(pointer);
    const bool on_device = location.kind == MemoryKind::kDevice;
    void* address = const_cast<void*>(pointer);
    Out(attributes) = {.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
    if (!on_device) attributes->hostPointer = address;
    if (location.kind == MemoryKind::kPageable) return;
    attributes->type = on_device ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
    attributes->device = location.device;
    if (!on_device || location.device == ThisThread().device) attributes->devicePointer = address;
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  const char* name = __func__;
  return Call(name, Needs::kContext, [&](Runtime& runtime) {
    if (size == 0) return;
    const auto checked = [&] { return Copy(runtime.memory, {to, size}, {from, size}, kind); };
    const Copy copy = checked();
    Stream& legacy = runtime.GetStream(cudaStreamLegacy);
    copy.RequireAccessBy(runtime.memory, legacy.device);
    if (copy.kind() != cudaMemcpyDeviceToDevice) runtime.streams.CheckUnsafeCall();
    if (copy.kind() == cudaMemcpyHostToDevice && copy.source.kind == MemoryKind::kPageable) {
      runtime.scheduler.Wait(runtime.streams.HostClock(legacy));
      UploadStaged(name, runtime, legacy, checked());  // Another thread may have freed meanwhile.
      return;
    }
    runtime.streams.Submit(legacy, copy.Deferred(name, runtime.memory));
    if (copy.kind() != cudaMemcpyDeviceToDevice) runtime.scheduler.Wait(legacy.clock);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t handle) {
  const char* name = __func__;
  return Call(name, Needs::kContext, [&](Runtime& runtime) {
    Stream& stream = runtime.GetStream(handle);
    if (size == 0) return;
    const Copy copy(runtime.memory, {to, size}, {from, size}, kind);
    copy.RequireAccessBy(runtime.memory, stream.device);
    // CUDA promises that a host-to-host copy is done on return, but not that it follows the stream.
    if (copy.kind() == cudaMemcpyHostToHost && !stream.capture) {
      runtime.races.HostCopy(name, {copy.from, Access::kRead});
      runtime.races.HostCopy(name, {copy.to, Access::kWrite});
      Require(!runtime.races.raced(), cudaErrorIllegalAddress, "the copy races with other work");
      copy.Run(runtime.memory);
    } else {
      runtime.streams.Submit(stream, copy.Deferred(name, runtime.memory));
    }
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t size, cudaStream_t handle) {
  const char* name = __func__;
  return Call(name, Needs::kContext, [&](Runtime& runtime) {
    Stream& stream = runtime.GetStream(handle);
    runtime.CheckDevice(to_device);
    runtime.CheckDevice(from_device);
    if (size == 0) return;
    const Copy copy(runtime.memory, {to, size}, {from, size}, cudaMemcpyDeviceToDevice);
    Require(copy.target.device == to_device && copy.source.device == from_device,
            cudaErrorInvalidValue, "a pointer is not on the device named for it");
    RequireAccess(runtime.memory, copy.to, to_device);
    RequireAccess(runtime.memory, copy.from, from_device);
    runtime.streams.Submit(stream, copy.Deferred(name, runtime.memory));
  });
}

cudaError_t cudaMemset(void* pointer, int value, size_t size) {
  const char* name = __func__;
  return Call(name, Needs::kContext, [&](Runtime& runtime) {
    Stream& legacy = runtime.GetStream(cudaStreamLegacy);
    if (size > 0 && Fill(name, runtime, legacy, {pointer, size}, value) == MemoryKind::kPinned) {
      runtime.scheduler.Wait(legacy.clock);
    }
  });
}

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t size, cudaStream_t handle) {
  const char* name = __func__;
  return Call(name, Needs::kContext, [&](Runtime& runtime) {
    Stream& stream = runtime.GetStream(handle);
    if (size > 0) Fill(name, runtime, stream, {pointer, size}, value);
  });
}

}  // extern "C"
}  // namespace cuda_sim
