#include "platform/cuda/peer_access.h"

#include <array>
#include <atomic>

#include "platform/cuda/call.h"
#include "platform/cuda/runtime.h"

namespace paddle_lite::cuda {
namespace {

enum class Access : char { kUnknown, kEnabled, kImpossible };

// By device and peer. Threads that race both ask, and one hears that access is enabled already.
constinit std::array<std::array<std::atomic<Access>, kMaxDevices>, kMaxDevices> settled = {};

// The application may have enabled it, and a device has room for only so many peers and their
// mappings.
bool IsHarmless(cudaError_t status) {
  return status == cudaErrorPeerAccessAlreadyEnabled || status == cudaErrorTooManyPeers ||
         status == cudaErrorPeerAccessUnsupported || status == cudaErrorMemoryAllocation;
}

}  // namespace

bool EnablePeerAccess(int device, int peer) {
  RequireDevice(device);
  RequireDevice(peer);
  std::atomic<Access>& access = settled[device][peer];
  if (access != Access::kUnknown) return access == Access::kEnabled;
  int possible = 0;
  Check(cudaDeviceCanAccessPeer(&possible, device, peer), "cudaDeviceCanAccessPeer", device);
  if (possible != 0) {
    const DeviceScope scope(device);
    const cudaError_t status = cudaDeviceEnablePeerAccess(peer, 0);
    if (IsHarmless(status)) {
      cudaGetLastError();
      possible = status == cudaErrorPeerAccessAlreadyEnabled ? 1 : 0;
    } else {
      Check(status, "cudaDeviceEnablePeerAccess", device);
    }
  }
  access = possible != 0 ? Access::kEnabled : Access::kImpossible;
  return possible != 0;
}

}  // namespace paddle_lite::cuda
