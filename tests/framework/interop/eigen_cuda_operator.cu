#include "paddle_lite/eigen.h"
#include "tests/framework/interop/eigen_cuda_operator.h"

namespace paddle_lite::test {

namespace pl = paddle_lite;
#include "manual/eigen_1.inc"

void Affine(const Tensor& x, const Tensor& y, const Stream& stream) {
  const EigenCUDADevice device(stream);
  const auto in = EigenVector<const float>::Flatten(x, stream);
  EigenVector<float>::Flatten(y, stream).device(device.get()) = (in * 2.0F).eval() + 1.0F;
}

Scratch UseScratch(const CUDADeviceContext& context, std::size_t bytes) {
  const EigenCUDADevice owner(context);
  const Eigen::GpuDevice& device = owner.get();
  void* block = device.allocate(bytes);
  const std::size_t used_while_held = memory::Used(context.place());
  device.deallocate(block);
  const std::size_t used_after = memory::Used(context.place());
  device.memset(device.scratchpad(), 1, Eigen::kGpuScratchSize);
  const Tensor semaphore = Wrap(device.semaphore(), {}, DType::kUInt32, context.place());
  return {device.stream(), used_while_held, used_after, semaphore.item<unsigned>()};
}

}  // namespace paddle_lite::test
