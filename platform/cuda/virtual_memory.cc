#include "platform/cuda/virtual_memory.h"

#include <cuda.h>

#include <algorithm>

#include "platform/base/fail.h"
#include "platform/base/lazy.h"
#include "platform/base/log.h"
#include "platform/cuda/call.h"
#include "platform/cuda/peer_access.h"
#include "platform/cuda/runtime.h"

namespace paddle_lite::cuda {
namespace {

struct Driver {
  explicit Driver(int device) {
    const auto find = [&]<typename Function>(const char* name, Function& function) {
      function = reinterpret_cast<Function>(DriverEntryPoint(name, device));
      if (function == nullptr) Fail(ErrorCode::kUnimplemented, "The driver lacks ", name, ".");
    };
    find("cuDeviceGetAttribute", get_attribute);
    find("cuMemGetAllocationGranularity", get_granularity);
    find("cuMemAddressReserve", reserve);
    find("cuMemAddressFree", free_addresses);
    find("cuMemCreate", create);
    find("cuMemRelease", release);
    find("cuMemMap", map);
    find("cuMemUnmap", unmap);
    find("cuMemSetAccess", set_access);
  }

  decltype(&cuDeviceGetAttribute) get_attribute = nullptr;
  decltype(&cuMemGetAllocationGranularity) get_granularity = nullptr;
  decltype(&cuMemAddressReserve) reserve = nullptr;
  decltype(&cuMemAddressFree) free_addresses = nullptr;
  decltype(&cuMemCreate) create = nullptr;
  decltype(&cuMemRelease) release = nullptr;
  decltype(&cuMemMap) map = nullptr;
  decltype(&cuMemUnmap) unmap = nullptr;
  decltype(&cuMemSetAccess) set_access = nullptr;
};

// The driver's calls, with the device's context current. Unlike the runtime's, they do not bind one
// to a new thread themselves.
class DriverScope {
 public:
  explicit DriverScope(int device) : scope_(device), device_(device) {
    Check(cudaSetDevice(device), "cudaSetDevice", device);
  }

  const Driver* operator->() const {
    static constinit Lazy<Driver> driver;
    return &driver.Get([&] { return new Driver(device_); });
  }

  void Require(CUresult status, const char* call) const { CheckDriver(status, call, device_); }
  bool HadMemory(CUresult status, const char* call) const {
    if (status != CUDA_ERROR_OUT_OF_MEMORY) Require(status, call);
    return status == CUDA_SUCCESS;
  }

  bool Has(CUdevice_attribute attribute) const {
    int value = 0;
    Require((*this)->get_attribute(&value, attribute, device_), "cuDeviceGetAttribute");
    return value != 0;
  }

  // As with cudaMalloc, a network card can then be given the memory.
  CUmemAllocationProp Properties() const {
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = device_;
    properties.allocFlags.gpuDirectRDMACapable =
        Has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) ? 1 : 0;
    return properties;
  }

  CUresult Allow(Region region, int accessor) const {
    CUmemAccessDesc access = {};
    access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    access.location.id = accessor;
    access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return (*this)->set_access(Address(region.ptr), region.size, &access, 1);
  }

 private:
  const DeviceScope scope_;
  const int device_;
};

// Gives back something that is still ours after a failure, so it can be tried again.
template <typename Call>
bool GiveBack(int device, const char* name, const Call& call) noexcept {
  if (IsGone()) return false;
  for (int tries_left = 2; tries_left > 0; --tries_left) {
    try {
      const DriverScope driver(device);
      driver.Require(call(driver), name);
      return true;
    } catch (const std::exception& error) {
      if (tries_left == 1) Log(LogLevel::kError, error.what());
    }
  }
  return false;
}

}  // namespace

std::size_t MappingGranule(int device) {
  const DriverScope driver(device);
  if (!driver.Has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
    Fail(ErrorCode::kUnimplemented, "The device does not support it.");
  }
  const CUmemAllocationProp properties = driver.Properties();
  std::size_t granule = 0;
  driver.Require(driver->get_granularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
                 "cuMemGetAllocationGranularity");
  return granule;
}

std::byte* ReserveAddresses(int device, std::size_t bytes, std::size_t alignment) {
  const DriverScope driver(device);
  CUdeviceptr start = 0;
  if (!driver.HadMemory(driver->reserve(&start, bytes, alignment, 0, 0), "cuMemAddressReserve")) {
    return nullptr;
  }
  return reinterpret_cast<std::byte*>(start);
}

void FreeAddresses(int device, Region range) noexcept {
  GiveBack(device, "cuMemAddressFree", [&](const DriverScope& driver) {
    return driver->free_addresses(Address(range.ptr), range.size);
  });
}

bool MapHandle(int device, Region region, std::span<const int> peers) {
  const DriverScope driver(device);
  const CUmemAllocationProp properties = driver.Properties();
  CUmemGenericAllocationHandle handle = 0;
  if (!driver.HadMemory(driver->create(&handle, region.size, &properties, 0), "cuMemCreate")) {
    return false;
  }
  const CUresult mapped = driver->map(Address(region.ptr), region.size, 0, handle, 0);
  // The mapping keeps the memory.
  GiveBack(device, "cuMemRelease",
           [&](const DriverScope& again) { return again->release(handle); });
  if (!driver.HadMemory(mapped, "cuMemMap")) return false;
  CUresult allowed = driver.Allow(region, device);
  for (const int peer : peers) {
    if (allowed == CUDA_SUCCESS) allowed = driver.Allow(region, peer);
  }
  if (allowed != CUDA_SUCCESS) UnmapHandle(device, region);
  return driver.HadMemory(allowed, "cuMemSetAccess");
}

bool UnmapHandle(int device, Region region) noexcept {
  return GiveBack(device, "cuMemUnmap", [&](const DriverScope& driver) {
    return driver->unmap(Address(region.ptr), region.size);
  });
}

bool GrantAccess(int device, std::span<const Region> mappings, int peer) {
  if (!EnablePeerAccess(peer, device)) return false;
  const DriverScope driver(device);
  return std::ranges::all_of(mappings, [&](Region mapping) {
    return driver.HadMemory(driver.Allow(mapping, peer), "cuMemSetAccess");
  });
}

}  // namespace paddle_lite::cuda
