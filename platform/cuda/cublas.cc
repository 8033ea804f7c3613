#include "platform/cuda/cublas.h"

#include <cublas_v2.h>

#include <array>
#include <exception>
#include <string>
#include <type_traits>
#include <vector>

#include "platform/base/fail.h"
#include "platform/base/lazy.h"
#include "platform/base/log.h"
#include "platform/cuda/call.h"
#include "platform/os/fork.h"
#include "platform/os/shared_library.h"

namespace paddle_lite::cuda {
namespace {

SharedLibrary OpenCublas() {
  const std::string file = StrCat("libcublas.so.", CUBLAS_VER_MAJOR);
  return {OpenBesideRuntime(file, "Matmul on CUDA, like cublas_handle(), needs cuBLAS"), "cuBLAS",
          "Install it again."};
}

// The header overloads this name, so its type is spelt out, and checked against the header's.
using GemmFunction = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int,
                                        int, int, const void*, const void*, cudaDataType, int,
                                        long long, const void*, cudaDataType, int, long long,
                                        const void*, void*, cudaDataType, int, long long, int,
                                        cublasComputeType_t, cublasGemmAlgo_t);
static_assert(std::is_pointer_v<decltype(static_cast<GemmFunction>(&cublasGemmStridedBatchedEx))>);

struct Cublas {
  template <typename Pointer, typename... Arguments>
  void Run(int device, const LibraryFunction<Pointer>& function, Arguments... arguments) const {
    const cublasStatus_t status = function.pointer(arguments...);
    if (status == CUBLAS_STATUS_SUCCESS) return;
    Fail(
        status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::kResourceExhausted : ErrorCode::kExternal,
        function.name, " failed on cuda:", device, ": ", status_name.pointer(status), ".");
  }

  SharedLibrary library = OpenCublas();
  LibraryFunction<decltype(&cublasCreate_v2)> create{library, "cublasCreate_v2"};
  LibraryFunction<decltype(&cublasDestroy_v2)> destroy{library, "cublasDestroy_v2"};
  LibraryFunction<decltype(&cublasSetMathMode)> set_math_mode{library, "cublasSetMathMode"};
  LibraryFunction<decltype(&cublasSetStream_v2)> set_stream{library, "cublasSetStream_v2"};
  LibraryFunction<decltype(&cublasSetWorkspace_v2)> set_workspace{library, "cublasSetWorkspace_v2"};
  LibraryFunction<decltype(&cublasGetStatusName)> status_name{library, "cublasGetStatusName"};
  LibraryFunction<GemmFunction> gemm{library, "cublasGemmStridedBatchedEx"};

  // Under ProcessLock::kLeaf. These are never destroyed, as that would wait for the device.
  std::array<std::vector<cublasHandle_t>, kMaxDevices> idle;
};

Cublas& GetCublas() {
  static constinit Lazy<Cublas> opened;
  return opened.Get([] { return new Cublas; });
}

// A handle belongs to one device and holds a stream, so a call has one to itself.
class ScopedHandle {
 public:
  // The device is current.
  ScopedHandle(Cublas& cublas, int device) : idle_(cublas.idle[device]) {
    std::unique_lock lock(ProcessMutex(ProcessLock::kLeaf));
    if (idle_.empty()) {
      lock.unlock();
      cublas.Run(device, cublas.create, &handle_);
    } else {
      handle_ = idle_.back();
      idle_.pop_back();
    }
  }
  ~ScopedHandle() {
    const std::lock_guard lock(ProcessMutex(ProcessLock::kLeaf));
    idle_.push_back(handle_);
  }
  ScopedHandle(const ScopedHandle&) = delete;
  ScopedHandle& operator=(const ScopedHandle&) = delete;

  cublasHandle_t handle() const { return handle_; }

 private:
  std::vector<cublasHandle_t>& idle_;
  cublasHandle_t handle_ = nullptr;
};

cublasOperation_t OperationOf(const BlasGemm::Matrix& matrix) {
  return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace

void QueueGemm(StreamRef stream, const BlasGemm& gemm) {
  Cublas& cublas = GetCublas();
  const int device = stream.device;
  const DeviceScope scope(device);
  const ScopedHandle scoped(cublas, device);
  cublasHandle_t handle = scoped.handle();

  // This flag on the default mode, which uses no TF32, keeps split sums in float32 too.
  cublas.Run(device, cublas.set_math_mode, handle,
             CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  // In this order, since setting the stream resets the workspace.
  cublas.Run(device, cublas.set_stream, handle, stream.handle);
  cublas.Run(device, cublas.set_workspace, handle, gemm.workspace, gemm.workspace_bytes);

  const cudaDataType type = gemm.dtype == DType::kFloat32   ? CUDA_R_32F
                            : gemm.dtype == DType::kFloat16 ? CUDA_R_16F
                                                            : CUDA_R_16BF;
  const float one = 1;
  const float zero = 0;  // With this beta, c is not read.
  cublas.Run(device, cublas.gemm, handle, OperationOf(gemm.a), OperationOf(gemm.b), gemm.m, gemm.n,
             gemm.k, &one, gemm.a.data, type, gemm.a.leading, gemm.a.batch_stride, gemm.b.data,
             type, gemm.b.leading, gemm.b.batch_stride, &zero, gemm.c.data,
             gemm.float_result ? CUDA_R_32F : type, gemm.c.leading, gemm.c.batch_stride, gemm.batch,
             CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

cublasContext* CreateBlasHandle(StreamRef stream) {
  const Cublas& cublas = GetCublas();
  const DeviceScope scope(stream.device);
  cublasHandle_t handle = nullptr;
  cublas.Run(stream.device, cublas.create, &handle);
  try {
    cublas.Run(stream.device, cublas.set_stream, handle, stream.handle);
  } catch (...) {
    DestroyBlasHandle(stream.device, handle);
    throw;
  }
  return handle;
}

void DestroyBlasHandle(int device, cublasContext* handle) noexcept {
  if (IsGone()) return;
  try {
    const Cublas& cublas = GetCublas();
    const DeviceScope scope(device);
    cublas.Run(device, cublas.destroy, handle);
  } catch (const std::exception& error) {
    Log(LogLevel::kError, error.what());
  }
}

}  // namespace paddle_lite::cuda
