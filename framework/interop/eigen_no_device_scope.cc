#include "framework/interop/eigen_device_scope.h"
#include "platform/cuda/runtime.h"

namespace paddle_lite::eigen_detail {

std::shared_ptr<void> MakeDeviceScope(int device) {
  cuda::RequireDevice(device);  // Throws: this build has no CUDA.
  return nullptr;
}

}  // namespace paddle_lite::eigen_detail
