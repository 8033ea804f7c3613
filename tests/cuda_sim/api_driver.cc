// The driver's calls, which programs get from the runtime by name: contexts, virtual memory and
// multicast.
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

// Whether the handle is to be shared.
bool IsByDescriptor(unsigned long long types) {
  Require(types == CU_MEM_HANDLE_TYPE_NONE || types == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
          cudaErrorNotSupported, "the simulator shares handles only by descriptor");
  return types != CU_MEM_HANDLE_TYPE_NONE;
}

int DeviceFor(const Runtime& runtime, const CUmemAllocationProp* properties) {
  Require(Out(properties).type == CU_MEM_ALLOCATION_TYPE_PINNED, cudaErrorInvalidValue,
          "the type must be CU_MEM_ALLOCATION_TYPE_PINNED");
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
    const bool of_multicast = attribute == CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED;
    Require(of_multicast || attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ||
                attribute == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED ||
                attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
            cudaErrorNotSupported, "the simulator has only virtual memory's attributes");
    Out(value) =
        runtime.config.virtual_memory && (!of_multicast || runtime.config.multicast) ? 1 : 0;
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
    const int device = DeviceFor(runtime, properties);
    result =
        runtime.memory.CreateHandle(device, size, IsByDescriptor(properties->requestedHandleTypes));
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
      const bool is_own = device == owner && !runtime.memory.IsImportedMemory(mappings[0]);
      Require(is_own || runtime.config.peer_access, cudaErrorInvalidDevice,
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

CUresult ExportHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                      CUmemAllocationHandleType type, unsigned long long flags) {
  return VirtualMemoryCall("cuMemExportToShareableHandle", [&](Runtime& runtime) {
    RequireZero(flags);
    Require(IsByDescriptor(type), cudaErrorInvalidValue, "there is no handle type");
    int& result = Out(static_cast<int*>(descriptor));
    result = runtime.memory.ExportHandle(handle);
  });
}

CUresult ImportHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                      CUmemAllocationHandleType type) {
  return VirtualMemoryCall("cuMemImportFromShareableHandle", [&](Runtime& runtime) {
    Require(IsByDescriptor(type), cudaErrorInvalidValue, "there is no handle type");
    CUmemGenericAllocationHandle& result = Out(handle);
    result = runtime.memory.ImportHandle(
        ThisThread().device, static_cast<int>(reinterpret_cast<std::intptr_t>(descriptor)));
  });
}

template <typename Body>
CUresult MulticastCall(const char* name, Body body) {
  return VirtualMemoryCall(name, [&](Runtime& runtime) {
    Require(runtime.config.multicast, cudaErrorNotSupported, "--no_multicast is set");
    body(runtime);
  });
}

int InstalledIndex(const Runtime& runtime, CUdevice device) {
  runtime.CheckDevice(device);
  return runtime.visible_devices()[device];
}

void RequireWholeObject(const MulticastObject& object, size_t offsets, size_t size) {
  Require(offsets == 0 && size == object.size(), cudaErrorNotSupported,
          "the simulator binds and unbinds only a whole object");
}

CUresult GetMulticastGranularity(size_t* granule, const CUmulticastObjectProp* /*properties*/,
                                 CUmulticastGranularity_flags /*which*/) {
  return MulticastCall("cuMulticastGetGranularity",
                       [&](Runtime&) { Out(granule) = Memory::kMappingGranule; });
}

CUresult CreateMulticast(CUmemGenericAllocationHandle* handle,
                         const CUmulticastObjectProp* properties) {
  return MulticastCall("cuMulticastCreate", [&](Runtime& runtime) {
    RequireZero(Out(properties).flags);
    CUmemGenericAllocationHandle& result = Out(handle);
    result = runtime.memory.CreateMulticast(
        ThisThread().device, static_cast<int>(properties->numDevices), properties->size,
        IsByDescriptor(properties->handleTypes));
  });
}

CUresult AddMulticastDevice(CUmemGenericAllocationHandle object, CUdevice device) {
  return MulticastCall("cuMulticastAddDevice", [&](Runtime& runtime) {
    runtime.memory.Multicast(object).AddDevice(InstalledIndex(runtime, device));
  });
}

CUresult BindMulticast(CUmemGenericAllocationHandle object, size_t object_offset,
                       CUmemGenericAllocationHandle memory, size_t memory_offset, size_t size,
                       unsigned long long flags) {
  return MulticastCall("cuMulticastBindMem", [&](Runtime& runtime) {
    RequireZero(flags);
    RequireWholeObject(runtime.memory.Multicast(object), object_offset | memory_offset, size);
    runtime.memory.BindMulticast(object, memory, runtime.visible_devices());
  });
}

CUresult UnbindMulticast(CUmemGenericAllocationHandle object, CUdevice device, size_t offset,
                         size_t size) {
  return MulticastCall("cuMulticastUnbind", [&](Runtime& runtime) {
    RequireWholeObject(runtime.memory.Multicast(object), offset, size);
    runtime.memory.Multicast(object).Unbind(InstalledIndex(runtime, device));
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
      {"cuMemUnmap", Entry<decltype(cuMemUnmap)>(UnmapHandles)},
      {"cuMemExportToShareableHandle", Entry<decltype(cuMemExportToShareableHandle)>(ExportHandle)},
      {"cuMemImportFromShareableHandle",
       Entry<decltype(cuMemImportFromShareableHandle)>(ImportHandle)},
      {"cuMulticastAddDevice", Entry<decltype(cuMulticastAddDevice)>(AddMulticastDevice)},
      {"cuMulticastBindMem", Entry<decltype(cuMulticastBindMem)>(BindMulticast)},
      {"cuMulticastCreate", Entry<decltype(cuMulticastCreate)>(CreateMulticast)},
      {"cuMulticastGetGranularity",
       Entry<decltype(cuMulticastGetGranularity)>(GetMulticastGranularity)},
      {"cuMulticastUnbind", Entry<decltype(cuMulticastUnbind)>(UnbindMulticast)}};
  const auto found = calls.find(name);
  return found == calls.end() ? nullptr : found->second;
}

}  // namespace

extern "C" cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                                        unsigned version,
                                                        unsigned long long /*flags*/,
                                                        cudaDriverEntryPointQueryResult* result) {
  return Call(__func__, Needs::kDriver, [&](Runtime&) {
    constexpr unsigned kFirstWithMulticast = 12010;
    const std::string_view name = &Out(symbol);
    const bool too_new = name.starts_with("cuMulticast") && version < kFirstWithMulticast;
    Out(function) = too_new ? nullptr : FindDriverCall(name);
    if (result == nullptr) return;
    *result =
        *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

}  // namespace cuda_sim
