// Shareable memory and multicast objects, for tests in plain CUDA.
#ifndef PADDLE_LITE_TESTS_CUDA_SIM_MULTICAST_FIXTURE_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_MULTICAST_FIXTURE_H_

#include <array>
#include <optional>

#include "tests/cuda_sim/virtual_fixture.h"

namespace cuda_sim {

using Handle = CUmemGenericAllocationHandle;
inline constexpr auto kByDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
inline constexpr std::size_t kGranuleBytes = 2 << 20;

inline Handle NewMemory(int device, CUmemAllocationHandleType sharing = kByDescriptor) {
  EXPECT_OK(cudaSetDevice(device));
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = Reservation::LocationOf(device);
  properties.requestedHandleTypes = sharing;
  Handle handle = 0;
  EXPECT_DRIVER_OK(DRIVER(cuMemCreate)(&handle, kGranuleBytes, &properties, 0));
  return handle;
}

inline CUmulticastObjectProp MulticastFor(unsigned devices) {
  return {.numDevices = devices, .size = kGranuleBytes, .handleTypes = kByDescriptor, .flags = 0};
}

// A granule of a handle, open to one device. It does not release the handle.
class Mapped {
 public:
  Mapped(Handle handle, int device) {
    EXPECT_OK(cudaSetDevice(device));
    EXPECT_DRIVER_OK(DRIVER(cuMemAddressReserve)(&start_, kGranuleBytes, 0, 0, 0));
    EXPECT_DRIVER_OK(DRIVER(cuMemMap)(start_, kGranuleBytes, 0, handle, 0));
    const CUmemAccessDesc access = {Reservation::LocationOf(device),
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    EXPECT_DRIVER_OK(DRIVER(cuMemSetAccess)(start_, kGranuleBytes, &access, 1));
  }
  ~Mapped() {
    EXPECT_DRIVER_OK(DRIVER(cuMemUnmap)(start_, kGranuleBytes));
    EXPECT_DRIVER_OK(DRIVER(cuMemAddressFree)(start_, kGranuleBytes));
  }
  Mapped(const Mapped&) = delete;
  Mapped& operator=(const Mapped&) = delete;

  float* floats() const { return reinterpret_cast<float*>(start_); }

 private:
  CUdeviceptr start_ = 0;
};

// A multicast object over devices 0 and 1, mapped for device 0, which it leaves current. It is set
// up and ended in the library's order.
class Team {
 public:
  Team() {
    const CUmulticastObjectProp properties = MulticastFor(2);
    EXPECT_OK(cudaSetDevice(0));
    EXPECT_DRIVER_OK(DRIVER(cuMulticastCreate)(&object_, &properties));
    for (const int device : {0, 1}) EXPECT_DRIVER_OK(DRIVER(cuMulticastAddDevice)(object_, device));
    for (const int device : {0, 1}) {
      memory_[device] = NewMemory(device);
      own_[device].emplace(memory_[device], device);
      EXPECT_DRIVER_OK(
          DRIVER(cuMulticastBindMem)(object_, 0, memory_[device], 0, kGranuleBytes, 0));
    }
    all_.emplace(object_, 0);
  }
  ~Team() {
    all_.reset();
    for (const int device : {0, 1}) {
      EXPECT_DRIVER_OK(DRIVER(cuMulticastUnbind)(object_, device, 0, kGranuleBytes));
      own_[device].reset();
      EXPECT_DRIVER_OK(DRIVER(cuMemRelease)(memory_[device]));
    }
    EXPECT_DRIVER_OK(DRIVER(cuMemRelease)(object_));
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  float* all() const { return all_->floats(); }
  float* own(int device) const { return own_[device]->floats(); }

 private:
  Handle object_ = 0;
  std::array<Handle, 2> memory_ = {};
  std::array<std::optional<Mapped>, 2> own_;
  std::optional<Mapped> all_;
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_MULTICAST_FIXTURE_H_
