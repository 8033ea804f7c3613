// How this folder calls the driver, whose functions come through the runtime.
#pragma once

#include <cuda.h>

#include <exception>

#include "platform/base/fail.h"
#include "platform/base/lazy.h"
#include "platform/base/log.h"
#include "platform/cuda/call.h"
#include "platform/cuda/runtime.h"
#include "platform/os/pages.h"

namespace paddle_lite::cuda {

// Throws kUnimplemented if the driver lacks it.
template <typename Function>
void FindDriverCall(const char* name, int device, Function& function) {
  function = reinterpret_cast<Function>(DriverEntryPoint(name, device));
  if (function == nullptr) Fail(ErrorCode::kUnimplemented, "The driver lacks ", name, ".");
}

struct Driver {
  explicit Driver(int device) {
    FindDriverCall("cuDeviceGetAttribute", device, get_attribute);
    FindDriverCall("cuMemGetAllocationGranularity", device, get_granularity);
    FindDriverCall("cuMemAddressReserve", device, reserve);
    FindDriverCall("cuMemAddressFree", device, free_addresses);
    FindDriverCall("cuMemCreate", device, create);
    FindDriverCall("cuMemRelease", device, release);
    FindDriverCall("cuMemMap", device, map);
    FindDriverCall("cuMemUnmap", device, unmap);
    FindDriverCall("cuMemSetAccess", device, set_access);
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

}  // namespace paddle_lite::cuda
