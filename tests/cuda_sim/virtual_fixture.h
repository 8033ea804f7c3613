// The driver's virtual memory calls, for tests in plain CUDA.
#ifndef PADDLE_LITE_TESTS_CUDA_SIM_VIRTUAL_FIXTURE_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_VIRTUAL_FIXTURE_H_

#include <cuda.h>

#include <map>

#include "tests/cuda_sim/fixture.h"

// The driver's function of that name. The tests do not link the driver.
#define DRIVER(name) ::cuda_sim::FindInDriver<decltype(name)>(#name)
#define EXPECT_DRIVER_OK(call) EXPECT_EQ(call, CUDA_SUCCESS)

namespace cuda_sim {

template <typename Function>
Function* FindInDriver(const char* name) {
  void* function = nullptr;
  EXPECT_OK(cudaGetDriverEntryPointByVersion(name, &function, 12030, cudaEnableDefault, nullptr));
  return reinterpret_cast<Function*>(function);
}

// Some granules of addresses for device 0. At its end it unmaps what is left, and frees them.
class Reservation {
 public:
  explicit Reservation(std::size_t granules) {
    EXPECT_OK(cudaSetDevice(0));
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = LocationOf(0);
    EXPECT_DRIVER_OK(DRIVER(cuMemGetAllocationGranularity)(&granule, &properties,
                                                           CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    size = granules * granule;
    EXPECT_DRIVER_OK(DRIVER(cuMemAddressReserve)(&start, size, granule, 0, 0));
  }
  ~Reservation() {
    EXPECT_OK(cudaDeviceSynchronize());
    while (!mapped_.empty()) Unmap(mapped_.begin()->first);
    EXPECT_DRIVER_OK(DRIVER(cuMemAddressFree)(start, size));
  }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  static CUmemLocation LocationOf(int device) {
    CUmemLocation location = {};
    location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    location.id = device;
    return location;
  }

  // These count in granules.
  CUdeviceptr Address(std::size_t at) const { return start + at * granule; }
  unsigned char* Pointer(std::size_t at) const {
    return reinterpret_cast<unsigned char*>(Address(at));
  }

  // Maps a new handle, and releases it at once, as the library does.
  CUresult Map(std::size_t at, std::size_t count) {
    CUmemGenericAllocationHandle handle = 0;
    const CUresult created = DRIVER(cuMemCreate)(&handle, count * granule, &properties, 0);
    if (created != CUDA_SUCCESS) return created;
    const CUresult status = DRIVER(cuMemMap)(Address(at), count * granule, 0, handle, 0);
    EXPECT_DRIVER_OK(DRIVER(cuMemRelease)(handle));
    if (status == CUDA_SUCCESS) mapped_[at] = count;
    return status;
  }
  void Unmap(std::size_t at) {
    EXPECT_DRIVER_OK(DRIVER(cuMemUnmap)(Address(at), mapped_.extract(at).mapped() * granule));
  }
  CUresult Allow(std::size_t at, std::size_t count, int device = 0) const {
    const CUmemAccessDesc access = {LocationOf(device), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return DRIVER(cuMemSetAccess)(Address(at), count * granule, &access, 1);
  }
  bool Allows(std::size_t at, int device = 0) const {
    unsigned long long flags = 0;  // NOLINT(google-runtime-int)
    const CUmemLocation location = LocationOf(device);
    EXPECT_DRIVER_OK(DRIVER(cuMemGetAccess)(&flags, &location, Address(at)));
    return flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  }

  CUmemAllocationProp properties = {};
  std::size_t granule = 0;
  std::size_t size = 0;
  CUdeviceptr start = 0;

 private:
  std::map<std::size_t, std::size_t> mapped_;
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_VIRTUAL_FIXTURE_H_
