#pragma once

#include <memory>

namespace paddle_lite::eigen_detail {

// A cuda::DeviceScope, whose type only a CUDA build has.
std::shared_ptr<void> MakeDeviceScope(int device);

}  // namespace paddle_lite::eigen_detail
