// The driver's calls, which programs get from the runtime by name: contexts and virtual memory.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <map>
#include <span>
#include <string_view>

#include "tests/cuda_sim/runtime.h"

namespace cuda_sim {
namespace {

// A driver call leaves the runtime's last error alone. The codes used here are the same in both.
template <typename Body>
CUresult DriverCall(const char* name, Needs needs, Body body) {
  const cudaError_t last_error = ThisThread().last_error;
  const cudaError_t status = Call(name, needs, body);
  ThisThread().last_error = last_error;
  return static_cast<CUresult>(status);
}

template <typename Body>
CUresult VirtualMemoryCall(const char* name, Body body) {
  return DriverCall(name, Needs::kHealth, [&](Runtime& runtime) {
    Require(runtime.config.virtual_memory, cudaErrorNotSupported, "--no_virtual_memory is set");
    runtime.streams.CheckUnsafeCall();
    body(runtime);
  });
}

Range RangeAt(CUdeviceptr address, std::size_t size) {
  return {reinterpret_cast<void*>(address), size};
}

int DeviceAt(const Runtime& runtime, CUmemLocation location) {
  Require(location.type == CU_MEM_LOCATION_TYPE_DEVICE, cudaErrorNotSupported,
          "the simulator has only devices as locations");
  runtime.CheckDevice(location.id);
  return location.id;
}

int DeviceFor(const Runtime& runtime, const CUmemAllocationProp* properties) {
  Require(Out(properties).type == CU_MEM_ALLOCATION_TYPE_PINNED, cudaErrorInvalidValue,
          "the type must be CU_MEM_ALLOCATION_TYPE_PINNED");
  Require(properties->requestedHandleTypes == CU_MEM_HANDLE_TYPE_NONE, cudaErrorNotSupported,
          "the simulator does not share handles");
  return DeviceAt(runtime, properties->location);
}

void RequireZero(unsigned long long value) {
  Require(value == 0, cudaErrorInvalidValue, "the flags and the offset must be 0");
}

CUresult PrimaryContextState(CUdevice device, unsigned* flags, int* active) {
  return DriverCall("cuDevicePrimaryCtxGetState", Needs::kDriver, [&](Runtime& runtime) {
    runtime.CheckDevice(device);
    Out(flags) = 0;
    Out(active) = runtime.has_context[device] ? 1 : 0;
  });
}

CUresult GetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return DriverCall("cuDeviceGetAttribute", Needs::kDriver, [&](Runtime& runtime) {
    runtime.CheckDevice(device);
    Require(attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ||
                attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
            cudaErrorNotSupported, "the simulator has only virtual memory's attributes");
    Out(value) = runtime.config.virtual_memory ? 1 : 0;
  });
}

CUresult GetGranularity(size_t* granule, const CUmemAllocationProp* properties,
                        CUmemAllocationGranularity_flags /*which*/) {
  return VirtualMemoryCall("cuMemGetAllocationGranularity", [&](Runtime& runtime) {
    DeviceFor(runtime, properties);
    Out(granule) = Memory::kMappingGranule;
  });
}

CUresult ReserveAddresses(CUdeviceptr* start, size_t size, size_t alignment, CUdeviceptr /*hint*/,
                          unsigned long long flags) {
  return VirtualMemoryCall("cuMemAddressReserve", [&](Runtime& runtime) {
    RequireZero(flags);
    CUdeviceptr& result = Out(start);
    result = runtime.memory.Reserve(size, alignment);
  });
}

CUresult FreeAddresses(CUdeviceptr start, size_t size) {
  return VirtualMemoryCall("cuMemAddressFree", [&](Runtime& runtime) {
    runtime.memory.FreeReservation(RangeAt(start, size));
  });
}

CUresult CreateHandle(CUmemGenericAllocationHandle* handle, size_t size,
                      const CUmemAllocationProp* properties, unsigned long long flags) {
  return VirtualMemoryCall("cuMemCreate", [&](Runtime& runtime) {
    RequireZero(flags);
    CUmemGenericAllocationHandle& result = Out(handle);
    result = runtime.memory.CreateHandle(DeviceFor(runtime, properties), size);
  });
}

CUresult ReleaseHandle(CUmemGenericAllocationHandle handle) {
  return VirtualMemoryCall("cuMemRelease",
                           [&](Runtime& runtime) { runtime.memory.ReleaseHandle(handle); });
}

CUresult MapHandle(CUdeviceptr start, size_t size, size_t offset,
                   CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return VirtualMemoryCall("cuMemMap", [&](Runtime& runtime) {
    RequireZero(flags | offset);
    runtime.memory.Map(RangeAt(start, size), handle);
  });
}

// Like a free, these two may wait for queued work but do not promise to.

CUresult UnmapHandles(CUdeviceptr start, size_t size) {
  return VirtualMemoryCall("cuMemUnmap", [&](Runtime& runtime) {
    runtime.scheduler.AwaitSpinningWork();
    const std::vector<Range> mappings = runtime.memory.WholeMappings(RangeAt(start, size));
    runtime.races.Free("cuMemUnmap", RangeAt(start, size));
    Require(!runtime.races.raced(), cudaErrorIllegalAddress, "work may still use the memory");
    for (const Range mapping : mappings) runtime.memory.Unmap(mapping);
  });
}

CUresult SetAccess(CUdeviceptr start, size_t size, const CUmemAccessDesc* accesses, size_t count) {
  return VirtualMemoryCall("cuMemSetAccess", [&](Runtime& runtime) {
    runtime.scheduler.AwaitSpinningWork();
    const std::vector<Range> mappings = runtime.memory.WholeMappings(RangeAt(start, size));
    const int owner = runtime.memory.Find(reinterpret_cast<void*>(start)).device;
    for (const CUmemAccessDesc& access : std::span(&Out(accesses), count)) {
      const int device = DeviceAt(runtime, access.location);
      Require(device == owner || runtime.config.peer_access, cudaErrorInvalidDevice,
              "--no_peer_access is set");
      Require(access.flags != CU_MEM_ACCESS_FLAGS_PROT_READ, cudaErrorNotSupported,
              "the simulator has no read-only access");
      for (const Range mapping : mappings) {
        runtime.memory.SetAccess(mapping, device, access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE);
      }
    }
  });
}

CUresult GetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  return VirtualMemoryCall("cuMemGetAccess", [&](Runtime& runtime) {
    const Range byte = RangeAt(address, 1);
    Require(runtime.memory.Check(byte).kind == MemoryKind::kDevice, cudaErrorInvalidValue,
            "the address is not mapped");
    const bool allowed = runtime.memory.MayAccess(byte, DeviceAt(runtime, Out(location)));
    Out(flags) = allowed ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  });
}

// The cast to the driver's own declaration checks each signature.
template <typename Declared>
void* Entry(Declared* function) {
  return reinterpret_cast<void*>(function);
}

void* FindDriverCall(std::string_view name) {
  const std::map<std::string_view, void*> calls = {
      {"cuDeviceGetAttribute", Entry<decltype(cuDeviceGetAttribute)>(GetAttribute)},
      {"cuDevicePrimaryCtxGetState",
       Entry<decltype(cuDevicePrimaryCtxGetState)>(PrimaryContextState)},
      {"cuMemAddressFree", Entry<decltype(cuMemAddressFree)>(FreeAddresses)},
      {"cuMemAddressReserve", Entry<decltype(cuMemAddressReserve)>(ReserveAddresses)},
      {"cuMemCreate", Entry<decltype(cuMemCreate)>(CreateHandle)},
      {"cuMemGetAccess", Entry<decltype(cuMemGetAccess)>(GetAccess)},
      {"cuMemGetAllocationGranularity",
       Entry<decltype(cuMemGetAllocationGranularity)>(GetGranularity)},
      {"cuMemMap", Entry<decltype(cuMemMap)>(MapHandle)},
      {"cuMemRelease", Entry<decltype(cuMemRelease)>(ReleaseHandle)},
      {"cuMemSetAccess", Entry<decltype(cuMemSetAccess)>(SetAccess)},
      {"cuMemUnmap", Entry<decltype(cuMemUnmap)>(UnmapHandles)}};
  const auto found = calls.find(name);
  return found == calls.end() ? nullptr : found->second;
}

}  // namespace

extern "C" cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                                        unsigned /*version*/,
                                                        unsigned long long /*flags*/,
                                                        cudaDriverEntryPointQueryResult* result) {
  return Call(__func__, Needs::kDriver, [&](Runtime&) {
    Out(function) = FindDriverCall(&Out(symbol));
    if (result == nullptr) return;
    *result =
        *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

}  // namespace cuda_sim
