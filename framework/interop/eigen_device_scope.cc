#include "framework/interop/eigen_device_scope.h"

#include "platform/cuda/call.h"

namespace paddle_lite::eigen_detail {

std::shared_ptr<void> MakeDeviceScope(int device) {
  return std::make_shared<cuda::DeviceScope>(device);
}

}  // namespace paddle_lite::eigen_detail
