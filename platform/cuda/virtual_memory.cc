#include "platform/cuda/virtual_memory.h"

#include <algorithm>

#include "platform/cuda/driver.h"
#include "platform/cuda/peer_access.h"

namespace paddle_lite::cuda {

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
