// Stands in for this folder in a build without CUDA.
#include "framework/distributed/group/backends.h"
#include "framework/distributed/group/peer_buffers.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

std::shared_ptr<SymmetricSource> MakeDeviceSource(int device) {
  Fail(ErrorCode::kUnavailable, "cuda:", device, " is not available: ", cuda::WhyNoDevices(), ".");
}

std::unique_ptr<DeviceTransport> MakeIpcTransport(Group& /*group*/, Place place) {
  Fail(ErrorCode::kUnavailable, place, " is not available: ", cuda::WhyNoDevices(), ".");
}

}  // namespace paddle_lite::distributed
