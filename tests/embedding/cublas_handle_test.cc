// An application's own device contexts, and the cuBLAS handles that it borrows from them.
#include <cublas_v2.h>
#include <dlfcn.h>

#include <future>
#include <optional>
#include <type_traits>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

static_assert(
    std::is_same_v<decltype(std::declval<CUDADeviceContext>().cublas_handle()), cublasHandle_t>);

class OwnContexts : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT(kGpu0); }

  template <typename... Arguments>
  static void CallBlas(const char* name, Arguments... arguments) {
    void* library = dlopen(StrCat("libcublas.so.", CUBLAS_VER_MAJOR).c_str(), RTLD_NOW);
    const auto function = reinterpret_cast<cublasStatus_t (*)(Arguments...)>(dlsym(library, name));
    ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
    EXPECT_EQ(function(arguments...), CUBLAS_STATUS_SUCCESS) << name;
  }
};

TEST_F(OwnContexts, EachHasAStreamOfItsOwnOrTheOneGiven) {
  const CUDADeviceContext first(kGpu0);
  const CUDADeviceContext second(CUDAPlace(0));
  const CUDADeviceContext& shared = DeviceContextPool::Instance().Get(CUDAPlace(0));
  EXPECT_FALSE(first.stream() == second.stream() || first.stream() == shared.stream());
  EXPECT_EQ(first.name(), shared.name());
  EXPECT_TRUE(CUDADeviceContext(first.stream()).stream() == first.stream());
}

TEST_F(OwnContexts, AHandleIsMadeOnceAtFirstUseAndEndsWithItsContext) {
  const CudaCalls made("cublasCreate_v2");
  const CudaCalls destroyed("cublasDestroy_v2");
  std::optional<CUDADeviceContext> context(kGpu0);
  context.emplace(kGpu0);
  made.Expect(0);
  auto other = std::async(std::launch::async, [&] { return context->cublas_handle(); });
  cublasHandle_t handle = context->cublas_handle();
  EXPECT_EQ(other.get(), handle);
  made.Expect(1);
  destroyed.Expect(0);
  context.reset();
  destroyed.Expect(1);
}

TEST_F(OwnContexts, TheApplicationsProductRunsOnTheContextsStream) {
  const CUDADeviceContext context(kGpu0);
  cudaStream_t bound = nullptr;
  CallBlas("cublasGetStream_v2", context.cublas_handle(), &bound);
  EXPECT_EQ(bound, context.stream().native_handle());

  const Tensor a = Full({2, 2}, 3, DType::kFloat32, kGpu0);
  const Tensor c = Empty({2, 2}, DType::kFloat32, kGpu0);
  const float one = 1;
  const float zero = 0;
  const void* in = a.data<const float>(context.stream());
  void* out = c.data<float>(context.stream());
  CallBlas("cublasGemmStridedBatchedEx", context.cublas_handle(), CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2,
           &one, in, CUDA_R_32F, 2, 4LL, in, CUDA_R_32F, 2, 4LL, &zero, out, CUDA_R_32F, 2, 4LL, 1,
           CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  EXPECT_EQ(ToVector<float>(c), std::vector<float>(4, 18));
}

TEST_F(OwnContexts, AHandlesModesAndMatmulLeaveEachOtherAlone) {
  // 257 is lost if the first half of the sum is rounded to bfloat16.
  const Tensor a = FromVector(std::vector<float>{256, 1, 0, -256}, kGpu0).Reshape({1, 4});
  const Tensor b = Full({4, 1}, 1, DType::kBFloat16, kGpu0);
  const auto product = [&](const Stream& stream) {
    return Matmul(a.To(DType::kBFloat16), b, {.stream = stream}).item<float>();
  };
  const auto check = [&](const CUDADeviceContext& context) {
    CallBlas("cublasSetPointerMode_v2", context.cublas_handle(), CUBLAS_POINTER_MODE_DEVICE);
    CallBlas("cublasSetMathMode", context.cublas_handle(), CUBLAS_DEFAULT_MATH);
    EXPECT_EQ(product(context.stream()), 1);
    cublasPointerMode_t mode = CUBLAS_POINTER_MODE_HOST;
    CallBlas("cublasGetPointerMode_v2", context.cublas_handle(), &mode);
    EXPECT_EQ(mode, CUBLAS_POINTER_MODE_DEVICE);
  };
  check(CUDADeviceContext(kGpu0));
  check(DeviceContextPool::Instance().Get(CUDAPlace(0)));
}

TEST_F(OwnContexts, AFailureToMakeTheHandleLeaksNothingAndCanBeRetried) {
  SKIP_WITHOUT_SIMULATOR();
  const CUDADeviceContext context(kGpu0);
  const CudaCalls destroyed("cublasDestroy_v2");
  cuda_sim::FailNth("cublasSetStream_v2", 1, cudaErrorInvalidValue);
  EXPECT_TRUE(Throws(ErrorCode::kExternal, {"cublasSetStream"}, [&] { context.cublas_handle(); }));
  destroyed.Expect(1);
  EXPECT_NE(context.cublas_handle(), nullptr);
}

TEST_F(OwnContexts, AHandleOutlastsItsContextWhileTheDeviceWaitsForARank) {
  SKIP_WITHOUT_SIMULATOR();
  const CudaCalls destroyed("cublasDestroy_v2");
  std::optional<CUDADeviceContext> context(kGpu0);
  context->cublas_handle();
  const Stream waiting(kGpu0);
  const Stalled stalled(waiting);
  const Tensor work = Zeros({1}, DType::kFloat32, kGpu0, waiting);
  NoteWaitForRanks(waiting);
  context.reset();
  destroyed.Expect(0);
  stalled.Resume();
  waiting.Wait();
  memory::Release(kGpu0);
  destroyed.Expect(1);
}

}  // namespace
}  // namespace paddle_lite::test
