// Peer access, which belongs to the whole process and so to the application too.
#include <cuda_runtime_api.h>

#include "tests/support/simulator_option.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

constexpr const char* kEnable = "cudaDeviceEnablePeerAccess";

class PeerAccess : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_SIMULATOR(); }
};

void CopyBothWays() {
  const auto bytes = RandomBytes(100, 1);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(ToVector<std::uint8_t>(FromVector(bytes, kGpu0).To(kGpu1).To(kGpu0)), bytes);
  }
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

cudaError_t EnableAsHost(int device, int peer) {
  cudaSetDevice(device);
  cudaDeviceEnablePeerAccess(peer, 0);
  return cudaGetLastError();
}

TEST_F(PeerAccess, TheFirstCopyEnablesItInBothDirections) {
  InFreshProcess([] {
    CopyBothWays();
    EXPECT_EQ(cuda_sim::CallCount(kEnable), 2);
    EXPECT_EQ(EnableAsHost(0, 1), cudaErrorPeerAccessAlreadyEnabled);
    EXPECT_EQ(EnableAsHost(1, 0), cudaErrorPeerAccessAlreadyEnabled);
  });
}

TEST_F(PeerAccess, TheApplicationMayHaveEnabledIt) {
  InFreshProcess([] {
    ASSERT_EQ(EnableAsHost(1, 0), cudaSuccess);
    CopyBothWays();
    EXPECT_EQ(cuda_sim::CallCount(kEnable), 3);
    int current = -1;
    cudaGetDevice(&current);
    EXPECT_EQ(current, 1);
  });
}

TEST_F(PeerAccess, ADeviceWithTooManyPeersStillCopies) {
  InFreshProcess([] {
    cuda_sim::FailNth(kEnable, 1, cudaErrorTooManyPeers);
    CopyBothWays();
    EXPECT_EQ(cuda_sim::CallCount(kEnable), 2);
  });
}

TEST_F(PeerAccess, DevicesThatLackItAreAskedOnce) {
  const SimulatorOption option("--no_peer_access");
  InFreshProcess([] {
    CopyBothWays();
    EXPECT_EQ(cuda_sim::CallCount("cudaDeviceCanAccessPeer"), 2);
    EXPECT_EQ(cuda_sim::CallCount(kEnable), 0);
  });
}

}  // namespace
}  // namespace paddle_lite::test
