// The rules of shared handles and of multicast; see conformance.h.
#include <unistd.h>

#include <cstring>

#include "tests/cuda_sim/conformance.h"
#include "tests/cuda_sim/multicast_fixture.h"
#include "tests/cuda_sim/planted.h"

namespace cuda_sim {
namespace {

bool DeviceHas(CUdevice_attribute attribute, int device) {
  int supported = 0;
  EXPECT_DRIVER_OK(DRIVER(cuDeviceGetAttribute)(&supported, attribute, device));
  return supported != 0;
}

class SharedHandleConformance : public Conformance {
 protected:
  void SetUp() override {
    Conformance::SetUp();
    if (!IsSkipped() &&
        !DeviceHas(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 0)) {
      GTEST_SKIP() << "The device shares no memory by descriptor";
    }
  }
};

class MulticastConformance : public TwoDeviceConformance {
 protected:
  void SetUp() override {
    TwoDeviceConformance::SetUp();
    if (IsSkipped()) return;
    for (const int device : {0, 1}) {
      if (!DeviceHas(CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, device)) {
        GTEST_SKIP() << "The devices have no multicast";
      }
    }
    EXPECT_OK(cudaSetDevice(0));
  }
};

TEST_F(SharedHandleConformance, AnImportHasTheBytesAndOutlivesTheOwnersHandle) {
  const Bytes pattern = Pattern();
  const Handle memory = NewMemory(0);
  int descriptor = -1;
  {
    const Mapped own(memory, 0);
    EXPECT_DRIVER_OK(DRIVER(cuMemExportToShareableHandle)(&descriptor, memory, kByDescriptor, 0));
    EXPECT_OK(cudaMemcpy(own.floats(), pattern.data(), pattern.size(), cudaMemcpyHostToDevice));
    EXPECT_OK(cudaDeviceSynchronize());
  }
  EXPECT_DRIVER_OK(DRIVER(cuMemRelease)(memory));
  Handle imported = 0;
  auto* const number = reinterpret_cast<void*>(static_cast<std::intptr_t>(descriptor));
  EXPECT_DRIVER_OK(DRIVER(cuMemImportFromShareableHandle)(&imported, number, kByDescriptor));
  close(descriptor);
  EXPECT_EQ(Download(Mapped(imported, 0).floats(), NewStream()), pattern);
  EXPECT_DRIVER_OK(DRIVER(cuMemRelease)(imported));
}

TEST_F(SharedHandleConformance, OnlyMemoryThatWasCreatedAsShareableIsExported) {
  const Handle memory = NewMemory(0, CU_MEM_HANDLE_TYPE_NONE);
  int descriptor = -1;
  EXPECT_NE(DRIVER(cuMemExportToShareableHandle)(&descriptor, memory, kByDescriptor, 0),
            CUDA_SUCCESS);
  EXPECT_DRIVER_OK(DRIVER(cuMemRelease)(memory));
}

TEST_F(MulticastConformance, AnObjectHasWholeGranulesAndAtLeastTwoDevices) {
  CUmulticastObjectProp properties = MulticastFor(2);
  std::size_t granule = 0;
  EXPECT_DRIVER_OK(
      DRIVER(cuMulticastGetGranularity)(&granule, &properties, CU_MULTICAST_GRANULARITY_MINIMUM));
  EXPECT_EQ(kGranuleBytes % granule, 0);
  Handle object = 0;
  properties.size = granule / 2;
  EXPECT_NE(DRIVER(cuMulticastCreate)(&object, &properties), CUDA_SUCCESS);
  properties = MulticastFor(1);
  EXPECT_NE(DRIVER(cuMulticastCreate)(&object, &properties), CUDA_SUCCESS);
}

TEST_F(MulticastConformance, ADeviceIsAddedOnceAndBindsOnlyShareableMemory) {
  const CUmulticastObjectProp properties = MulticastFor(2);
  Handle object = 0;
  EXPECT_DRIVER_OK(DRIVER(cuMulticastCreate)(&object, &properties));
  EXPECT_DRIVER_OK(DRIVER(cuMulticastAddDevice)(object, 0));
  ASSERT_NE(DRIVER(cuMulticastAddDevice)(object, 0), CUDA_SUCCESS);
  EXPECT_DRIVER_OK(DRIVER(cuMulticastAddDevice)(object, 1));
  const Handle memory = NewMemory(0, CU_MEM_HANDLE_TYPE_NONE);
  EXPECT_NE(DRIVER(cuMulticastBindMem)(object, 0, memory, 0, kGranuleBytes, 0), CUDA_SUCCESS);
  EXPECT_DRIVER_OK(DRIVER(cuMemRelease)(memory));
  EXPECT_DRIVER_OK(DRIVER(cuMemRelease)(object));
}

TEST_F(MulticastConformance, ALoadSumsTheDevicesMemoryAndAStoreReachesAllOfIt) {
  const Team team;
  for (const int device : {1, 0}) {
    const float term = device == 0 ? 1.5 : 2;
    EXPECT_OK(cudaSetDevice(device));
    EXPECT_OK(cudaMemcpy(team.own(device) + 3, &term, sizeof(term), cudaMemcpyHostToDevice));
    EXPECT_OK(cudaDeviceSynchronize());
  }
  planted::SumToAll(team.all() + 3, /*fixed=*/true);
  EXPECT_OK(cudaDeviceSynchronize());
  for (const int device : {0, 1}) {
    float sum = 0;
    EXPECT_OK(cudaSetDevice(device));
    EXPECT_OK(cudaMemcpy(&sum, team.own(device) + 3, sizeof(sum), cudaMemcpyDeviceToHost));
    EXPECT_EQ(sum, 3.5);
  }
}

}  // namespace
}  // namespace cuda_sim
