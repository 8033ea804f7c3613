// The few cuBLAS calls that the library makes, and those that show a handle's state.
// libcublas.so.13 is a link to the simulator.
#include <cublas_v2.h>

#include <algorithm>
#include <cstring>
#include <list>

#include "tests/cuda_sim/device_view.h"
#include "tests/cuda_sim/ptx/float_format.h"
#include "tests/cuda_sim/ptx/program.h"
#include "tests/cuda_sim/runtime.h"

struct cublasContext {
  int device = 0;
  cudaStream_t stream = nullptr;
  cuda_sim::Range workspace{nullptr, 0};
  bool narrow_reductions = true;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
};

namespace cuda_sim {
namespace {

// Under the runtime's lock.
std::list<cublasContext>& Handles() {
  static auto* const handles = new std::list<cublasContext>;
  return *handles;
}

// Runs `body` as the CUDA call `name`, and gives its error as cuBLAS would. That has a runtime of
// its own linked in, so it leaves the program's last error alone.
template <typename Body>
cublasStatus_t BlasCall(const char* name, Body body) {
  const cudaError_t last_error = ThisThread().last_error;
  const cudaError_t status = Call(name, Needs::kContext, body);
  ThisThread().last_error = last_error;
  switch (status) {
    case cudaSuccess:
      return CUBLAS_STATUS_SUCCESS;
    case cudaErrorInitializationError:
      return CUBLAS_STATUS_NOT_INITIALIZED;
    case cudaErrorMemoryAllocation:
      return CUBLAS_STATUS_ALLOC_FAILED;
    case cudaErrorInvalidValue:
      return CUBLAS_STATUS_INVALID_VALUE;
    case cudaErrorNotSupported:
      return CUBLAS_STATUS_NOT_SUPPORTED;
    default:
      return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

cublasContext& Checked(cublasHandle_t handle) {
  Require(std::ranges::any_of(Handles(), [&](const auto& made) { return &made == handle; }),
          cudaErrorInitializationError, "cublasCreate did not make the handle");
  Require(handle->device == ThisThread().device, cudaErrorInvalidDevice,
          "the handle's device is not current");
  return *handle;
}

std::size_t WidthOf(cudaDataType type) { return type == CUDA_R_32F ? 4 : 2; }

// Stored by columns.
struct Matrix {
  std::byte* Column(DeviceView& memory, int batch, int column, bool writes) const {
    const auto width = static_cast<std::int64_t>(WidthOf(type));
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(data) +
                                   (batch * stride + std::int64_t{column} * leading) * width;
    if (address % width != 0) {
      throw ptx::Trap{cudaErrorMisalignedAddress, "a matrix is misaligned"};
    }
    return memory.Bytes(address, rows * width, writes);
  }

  // One matrix of the batch, or its transpose, with no gaps between columns.
  std::vector<float> Read(DeviceView& memory, int batch, bool transpose) const {
    std::vector<float> values(static_cast<std::size_t>(rows) * columns);
    for (int column = 0; column < columns && rows > 0; ++column) {
      const std::byte* bytes = Column(memory, batch, column, false);
      for (std::size_t row = 0; row < static_cast<std::size_t>(rows); ++row) {
        std::uint32_t bits = 0;
        std::memcpy(&bits, bytes + row * WidthOf(type), WidthOf(type));
        values[transpose ? row * columns + column : row + std::size_t{1} * column * rows] =
            Decode(bits);
      }
    }
    return values;
  }

  const ptx::FloatFormat& format() const { return type == CUDA_R_16F ? ptx::kF16 : ptx::kBf16; }
  float Decode(std::uint32_t bits) const {
    return type == CUDA_R_32F ? std::bit_cast<float>(bits) : format().Decode(bits);
  }
  std::uint32_t Encode(float value) const {
    return type == CUDA_R_32F ? std::bit_cast<std::uint32_t>(value) : format().Encode(value);
  }

  const void* data;
  cudaDataType type;
  int rows;
  int columns;
  int leading;
  std::int64_t stride;
};

struct Gemm {
  void Run(DeviceView& memory) const {
    if (handle.workspace.size > 0) memory.Clobber(handle.workspace);
    for (int batch = 0; batch < batches; ++batch) {
      const std::vector<float> left = a.Read(memory, batch, transpose_a);
      const std::vector<float> right = b.Read(memory, batch, transpose_b);
      for (int column = 0; column < c.columns; ++column) {
        const std::vector<float> sums = Sums(left, right.data() + k * column);
        std::byte* bytes = c.Column(memory, batch, column, true);
        for (const float sum : sums) {
          const std::uint32_t bits = c.Encode(alpha * sum);
          bytes = std::copy_n(reinterpret_cast<const std::byte*>(&bits), WidthOf(c.type), bytes);
        }
      }
    }
  }

  std::vector<float> Sums(const std::vector<float>& left, const float* column) const {
    std::vector<float> sums(c.rows);
    for (std::size_t i = 0; i < k; ++i) {
      const float factor = column[i];
      const float* terms = left.data() + i * sums.size();
      for (std::size_t row = 0; row < sums.size(); ++row) sums[row] += terms[row] * factor;
      // Unless forbidden, cuBLAS may split a sum and keep the parts in the output's type.
      if (handle.narrow_reductions && i == k / 2) {
        for (float& sum : sums) sum = c.Decode(c.Encode(sum));
      }
    }
    return sums;
  }

  cublasContext handle;
  Matrix a;
  Matrix b;
  Matrix c;
  bool transpose_a;
  bool transpose_b;
  std::size_t k;
  int batches;
  float alpha;
};

}  // namespace

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return BlasCall(__func__, [&](Runtime& runtime) {
    runtime.streams.CheckUnsafeCall();
    cublasHandle_t& result = Out(handle);
    result = &Handles().emplace_back(cublasContext{.device = ThisThread().device});
  });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return BlasCall(__func__, [&](Runtime& runtime) {
    const int device = Checked(handle).device;
    runtime.streams.CheckUnsafeCall();
    Handles().remove_if([&](const cublasContext& made) { return &made == handle; });
    runtime.scheduler.Wait(runtime.streams.HostClock(device));
  });
}

cublasStatus_t cublasSetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t mode) {
  return BlasCall(__func__, [&](Runtime&) { Checked(handle).pointer_mode = mode; });
}

cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t* mode) {
  return BlasCall(__func__, [&](Runtime&) { Out(mode) = Checked(handle).pointer_mode; });
}

cublasStatus_t cublasGetStream_v2(cublasHandle_t handle, cudaStream_t* stream) {
  return BlasCall(__func__, [&](Runtime&) { Out(stream) = Checked(handle).stream; });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return BlasCall(__func__, [&](Runtime&) {
    cublasContext& context = Checked(handle);
    Require(mode == CUBLAS_DEFAULT_MATH || mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
            cudaErrorNotSupported, "the simulator has only the default math mode");
    context.narrow_reductions = mode == CUBLAS_DEFAULT_MATH;
  });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return BlasCall(__func__, [&](Runtime&) {
    Checked(handle).stream = stream;
    handle->workspace = {nullptr, 0};
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t size) {
  return BlasCall(__func__, [&](Runtime&) {
    cublasContext& context = Checked(handle);
    const Range range(workspace, size);
    Require(range.begin % 256 == 0, cudaErrorInvalidValue, "the workspace is not 256-byte aligned");
    context.workspace = range;
  });
}

const char* cublasGetStatusName(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_ALLOC_FAILED:
      return "CUBLAS_STATUS_ALLOC_FAILED";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "CUBLAS_STATUS_NOT_SUPPORTED";
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return "CUBLAS_STATUS_EXECUTION_FAILED";
    default:
      return "<unknown>";
  }
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType a_type,
                                          int lda, long long a_stride, const void* b,
                                          cudaDataType b_type, int ldb, long long b_stride,
                                          const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_stride, int batches,
                                          cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  const char* name = __func__;
  return BlasCall(name, [&](Runtime& runtime) {
    const cublasContext& context = Checked(handle);
    Require(context.pointer_mode == CUBLAS_POINTER_MODE_HOST, cudaErrorNotSupported,
            "the simulator reads alpha and beta only from the host");
    Require(m >= 0 && n >= 0 && k >= 0 && batches >= 0, cudaErrorInvalidValue,
            "a size is negative");
    for (const cublasOperation_t op : {op_a, op_b}) {
      Require(op == CUBLAS_OP_N || op == CUBLAS_OP_T || op == CUBLAS_OP_C, cudaErrorInvalidValue,
              "there is no such operation");
    }
    const bool ta = op_a != CUBLAS_OP_N;
    const bool tb = op_b != CUBLAS_OP_N;
    const Gemm gemm = {context,
                       {a, a_type, ta ? k : m, ta ? m : k, lda, a_stride},
                       {b, b_type, tb ? n : k, tb ? k : n, ldb, b_stride},
                       {c, c_type, m, n, ldc, c_stride},
                       ta,
                       tb,
                       static_cast<std::size_t>(k),
                       batches,
                       Out(static_cast<const float*>(alpha))};
    for (const Matrix& matrix : {gemm.a, gemm.b, gemm.c}) {
      Require(matrix.leading >= std::max(1, matrix.rows), cudaErrorInvalidValue,
              "a leading dimension is less than its matrix's rows");
    }
    Require(batches <= 1 || c_stride != 0, cudaErrorInvalidValue, "the outputs overlap");
    Require((a_type == CUDA_R_32F || a_type == CUDA_R_16F || a_type == CUDA_R_16BF) &&
                b_type == a_type && (c_type == a_type || c_type == CUDA_R_32F) &&
                compute == CUBLAS_COMPUTE_32F && algorithm == CUBLAS_GEMM_DEFAULT &&
                Out(static_cast<const float*>(beta)) == 0,
            cudaErrorNotSupported, "the simulator lacks these types, this algorithm or this beta");
    Stream& stream = runtime.GetStream(context.stream);
    Require(stream.device == context.device, cudaErrorInvalidResourceHandle,
            "the stream is not on the handle's device");
    if (m == 0 || n == 0) return;
    DeviceView::Submit(runtime, stream, name, [gemm](DeviceView& memory) { gemm.Run(memory); });
  });
}

}  // extern "C"
}  // namespace cuda_sim
