#include <cuda_runtime_api.h>

#include "tests/framework/interop/eigen_cuda_operator.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using Floats = std::vector<float>;

TEST(EigenCUDA, RunsInTheOrderOfItsStream) {
  SKIP_WITHOUT(kGpu0);
  const Tensor x = FromVector(Floats{0, 1, 2, 3, 4, 5, 6}, kGpu0);
  const Tensor y = Zeros({7}, DType::kFloat32, kGpu0);
  const Stream stream(kGpu0);
  Affine(x, y, stream);
  x.Fill(-1);
  EXPECT_EQ(ToVector<float>(y), Floats({1, 3, 5, 7, 9, 11, 13}));
}

TEST(EigenCUDA, TheManualsExampleIsARelu) {
  SKIP_WITHOUT(kGpu0);
  const Tensor y = Full({2}, 9, DType::kFloat32, kGpu0);
  Relu(FromVector(Floats{-1, 2}, kGpu0), y, Stream(kGpu0));
  EXPECT_EQ(ToVector<float>(y), Floats({0, 2}));
}

TEST(EigenCUDA, TakesScratchFromThePool) {
  SKIP_WITHOUT(kGpu0);
  SetFlag("init_allocated_mem", "true");
  const Scratch scratch = UseScratch(DeviceContextPool::Instance().Get(CUDAPlace(0)), kMiB);
  EXPECT_EQ(scratch.stream, ContextStream(kGpu0).native_handle());
  EXPECT_EQ(scratch.used_while_held, kMiB);
  EXPECT_EQ(scratch.used_after, 0);
  EXPECT_EQ(scratch.semaphore, 0);
  EXPECT_EQ(memory::Used(kGpu0), 0);
}

TEST(EigenCUDA, CreatesNoContextElsewhereAndRestoresTheDevice) {
  SKIP_WITHOUT_SIMULATOR();
  InFreshProcess([] {
    const Tensor x = Full({3}, 2, DType::kFloat32, kGpu1);
    Affine(x, x, ContextStream(kGpu1));
    EXPECT_FALSE(cuda_sim::HasContext(0));
    ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
    Affine(x, x, ContextStream(kGpu1));
    int current = -1;
    ASSERT_EQ(cudaGetDevice(&current), cudaSuccess);
    EXPECT_EQ(current, 0);
    EXPECT_EQ(ToVector<float>(x), Floats(3, 11));
  });
}

TEST(EigenCUDA, AFailedLaunchThrows) {
  SKIP_WITHOUT_SIMULATOR();
  const Tensor x = Full({2}, 3, DType::kFloat32, kGpu0);
  const Tensor y = Zeros({2}, DType::kFloat32, kGpu0);
  const Stream stream(kGpu0);
  cuda_sim::FailNth("cudaLaunchKernel", 1, cudaErrorInvalidDeviceFunction);
  EXPECT_TRUE(Throws(ErrorCode::kExternal, {"Eigen", "cuda:0", "cudaErrorInvalidDeviceFunction"},
                     [&] { Relu(x, y, stream); }));
  Relu(x, y, stream);
  EXPECT_EQ(ToVector<float>(y), Floats({3, 3}));
}

TEST(EigenCUDA, LeavesTheApplicationsEarlierErrorToIt) {
  SKIP_WITHOUT(kGpu0);
  ASSERT_EQ(cudaSetDevice(-1), cudaErrorInvalidDevice);
  EXPECT_NO_THROW(UseScratch(DeviceContextPool::Instance().Get(CUDAPlace(0)), 1));
  cudaGetLastError();
}

TEST(EigenCUDA, RefusesAHostStream) {
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"cpu stream", "EigenCPUDevice"},
                     [] { Affine(Tensor(), Tensor(), ContextStream(kCpu)); }));
}

}  // namespace
}  // namespace paddle_lite::test
