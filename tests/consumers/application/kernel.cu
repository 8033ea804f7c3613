// An application's CUDA file, whose project asks for no C++20.
#include <paddle_lite/paddle_lite.h>

#include "require.h"

namespace pl = paddle_lite;

static_assert(__cplusplus >= 202002L);

namespace {

__global__ void Double(float* values) { values[threadIdx.x] *= 2; }

}  // namespace

int main() {
  if (pl::CUDADeviceCount() == 0) return 0;  // The run on the simulator has a device.
  const pl::Place place = pl::CUDAPlace(0);
  const pl::Stream stream(place);
  pl::Tensor values = pl::FromVector<float>({1, 2}, place);
  Double<<<1, 2, 0, stream.native_handle()>>>(values.data<float>(stream));
  Require(values.To(pl::CPUPlace()).data<const float>()[1] == 4, "the kernel doubles the values");
}
