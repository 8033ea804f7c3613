// NCCL in a build without CUDA, where no tensor is on a device.
#include "framework/distributed/group/backends.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

bool HasNccl() { return false; }

std::unique_ptr<DeviceTransport> MakeNcclTransport(Group& /*group*/, Place /*place*/) {
  Fail(ErrorCode::kUnavailable, "Cannot use NCCL: ", cuda::WhyNoDevices(), ".");
}

}  // namespace paddle_lite::distributed
