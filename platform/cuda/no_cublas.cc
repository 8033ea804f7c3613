// cublas.h for a build without CUDA, as far as code outside its kernels needs it.
#include "platform/cuda/cublas.h"

namespace paddle_lite::cuda {

cublasContext* CreateBlasHandle(StreamRef stream) {
  RequireDevice(stream.device);
  return nullptr;
}
void DestroyBlasHandle(int, cublasContext*) noexcept {}

}  // namespace paddle_lite::cuda
