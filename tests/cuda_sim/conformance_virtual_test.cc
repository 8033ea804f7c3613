// The rules of virtual memory; see conformance.h.
#include <thread>

#include "tests/cuda_sim/conformance.h"
#include "tests/cuda_sim/planted.h"
#include "tests/cuda_sim/virtual_fixture.h"

namespace cuda_sim {
namespace {

class VirtualMemoryConformance : public Conformance {
 protected:
  void SetUp() override {
    Conformance::SetUp();
    if (IsSkipped()) return;
    int supported = 0;
    EXPECT_DRIVER_OK(DRIVER(cuDeviceGetAttribute)(
        &supported, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0));
    if (supported == 0) GTEST_SKIP() << "The device has no virtual memory";
  }

  static std::size_t FreeBytes() {
    std::size_t free = 0;
    std::size_t total = 0;
    EXPECT_OK(cudaMemGetInfo(&free, &total));
    return free;
  }
};

TEST_F(VirtualMemoryConformance, AddressesAreFreeAndAReleasedHandleLastsAsLongAsItsMapping) {
  constexpr std::size_t kCount = 64;
  const std::size_t before = FreeBytes();
  Reservation range(32768);
  const std::size_t half = kCount / 2 * range.granule;
  EXPECT_EQ(range.granule, 2 << 20);
  EXPECT_GT(FreeBytes(), before - half);
  EXPECT_DRIVER_OK(range.Map(5, kCount));
  EXPECT_LT(FreeBytes(), before - half);
  range.Unmap(5);
  EXPECT_GT(FreeBytes(), before - half);
}

TEST_F(VirtualMemoryConformance, CopiesFillsAndKernelsCrossFromOneHandleToTheNext) {
  Reservation range(3);
  EXPECT_DRIVER_OK(range.Map(0, 1));
  EXPECT_DRIVER_OK(range.Map(1, 2));
  EXPECT_DRIVER_OK(range.Allow(0, 3));
  cudaStream_t stream = NewStream();
  unsigned char* across = range.Pointer(1) - 200;
  const Bytes pattern = Pattern();
  EXPECT_OK(cudaMemcpyAsync(across, pattern.data(), kSize, cudaMemcpyHostToDevice, stream));
  EXPECT_EQ(Download(across, stream), pattern);
  EXPECT_OK(cudaMemsetAsync(across, 3, kSize, stream));
  auto* out = reinterpret_cast<int*>(Device());
  planted::Increment(reinterpret_cast<int*>(across), out, 100, /*fixed=*/true, stream);
  EXPECT_EQ(Download(out + 99, stream, 4), (Bytes{4, 3, 3, 3}));

  cudaPointerAttributes attributes = {};
  EXPECT_OK(cudaPointerGetAttributes(&attributes, range.Pointer(2)));
  EXPECT_EQ(attributes.type, cudaMemoryTypeDevice);
  EXPECT_EQ(attributes.device, 0);
}

TEST_F(VirtualMemoryConformance, EachNewMappingStartsWithNoAccess) {
  Reservation range(1);
  for (int round = 0; round < 2; ++round) {
    EXPECT_DRIVER_OK(range.Map(0, 1));
    EXPECT_FALSE(range.Allows(0));
    EXPECT_DRIVER_OK(range.Allow(0, 1));
    EXPECT_TRUE(range.Allows(0));
    range.Unmap(0);
  }
}

TEST_F(VirtualMemoryConformance, AMappingIsWholeGranulesOfUnmappedAddressesAndGoesWhole) {
  Reservation range(4);
  CUmemGenericAllocationHandle handle = 0;
  EXPECT_EQ(DRIVER(cuMemCreate)(&handle, range.granule / 2, &range.properties, 0),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_DRIVER_OK(range.Map(0, 2));
  EXPECT_NE(range.Map(1, 2), CUDA_SUCCESS);
  EXPECT_NE(range.Allow(0, 3), CUDA_SUCCESS);
  EXPECT_NE(DRIVER(cuMemUnmap)(range.start, range.granule), CUDA_SUCCESS);
  EXPECT_NE(DRIVER(cuMemAddressFree)(range.Address(3), range.granule), CUDA_SUCCESS);
}

TEST_F(VirtualMemoryConformance, AFullDeviceRefusesAHandleAndLeavesTheLastErrorAlone) {
  Reservation range(1);
  EXPECT_EQ(range.Map(0, 2 * FreeBytes() / range.granule), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cudaGetLastError());
  std::thread([&] {
    EXPECT_OK(cudaSetDevice(0));
    EXPECT_DRIVER_OK(range.Map(0, 1));
  }).join();
}

TEST_F(VirtualMemoryConformance, LegacyIpcRefusesAMapping) {
  Reservation range(1);
  EXPECT_DRIVER_OK(range.Map(0, 1));
  EXPECT_DRIVER_OK(range.Allow(0, 1));
  cudaIpcMemHandle_t handle = {};
  EXPECT_NE(cudaIpcGetMemHandle(&handle, range.Pointer(0)), cudaSuccess);
}

TEST_F(VirtualMemoryConformance, APeerCopyNeedsNoAccessAndAPeerGetsItOnlyByName) {
  int possible = 0;
  if (devices_ > 1) EXPECT_OK(cudaDeviceCanAccessPeer(&possible, 1, 0));
  if (possible == 0) GTEST_SKIP() << "This rule needs two CUDA devices that are peers";
  Reservation range(1);
  EXPECT_DRIVER_OK(range.Map(0, 1));
  EXPECT_DRIVER_OK(range.Allow(0, 1));
  EXPECT_OK(cudaMemset(range.Pointer(0), 7, kSize));
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_OK(cudaSetDevice(1));
  cudaDeviceEnablePeerAccess(0, 0);  // An earlier test may have.
  EXPECT_FALSE(range.Allows(0, 1));
  unsigned char* there = Device();
  cudaStream_t stream = NewStream();
  EXPECT_OK(cudaMemcpyPeerAsync(there, 1, range.Pointer(0), 0, kSize, stream));
  EXPECT_EQ(Download(there, stream), Bytes(kSize, 7));
  EXPECT_DRIVER_OK(range.Allow(0, 1, /*device=*/1));
  EXPECT_TRUE(range.Allows(0, 0) && range.Allows(0, 1));
  EXPECT_EQ(Download(range.Pointer(0), stream), Bytes(kSize, 7));
}

}  // namespace
}  // namespace cuda_sim
