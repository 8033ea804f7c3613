// The opt-in header, with the application's own Eigen.
#include <paddle_lite/eigen.h>
#include <paddle_lite/paddle_lite.h>

#include "require.h"

namespace pl = paddle_lite;

int main() {
  const pl::Tensor tensor = pl::Zeros({2, 3}, pl::DType::kFloat32, pl::CPUPlace());
  const pl::EigenCPUDevice device(pl::DeviceContextPool::Instance().Get(pl::CPUPlace()));
  auto view = pl::EigenMatrix<float>::Reshape(tensor, 1);
  view.device(device.get()) = view.constant(2);
  Require(pl::Matmul(tensor, tensor.Transpose(0, 1)).data<const float>()[3] == 12, "it is 12");
}
