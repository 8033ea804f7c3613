// The only way to call cuBLAS, which is opened at first use: linking it would cost every process
// time and memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "platform/cuda/runtime.h"
#include "platform/dtype.h"

struct cublasContext;

namespace paddle_lite::cuda {

// c[i] = a[i] b[i] for each i below `batch`, in BLAS's terms: matrices are stored by columns.
struct BlasGemm {
  struct Matrix {
    void* data = nullptr;
    bool transposed = false;
    int leading = 0;
    std::int64_t batch_stride = 0;
  };

  DType dtype = DType::kFloat32;  // Or float16 or bfloat16.
  int batch = 1;
  int m = 0;
  int n = 0;
  int k = 0;
  Matrix a;
  Matrix b;
  Matrix c;
  bool float_result = false;  // c is float32 whatever `dtype` is.
  void* workspace = nullptr;  // Aligned to 256 bytes, and valid in the stream's order.
  std::size_t workspace_bytes = 0;
};

// Multiplies and accumulates in full float32. Throws kUnavailable if cuBLAS is not installed.
// Thread-safe. Only CUDA builds have this.
void QueueGemm(StreamRef stream, const BlasGemm& gemm);

// A handle on `stream` with cuBLAS's own defaults, which QueueGemm never uses.
cublasContext* CreateBlasHandle(StreamRef stream);
// Waits for the device.
void DestroyBlasHandle(int device, cublasContext* handle) noexcept;

}  // namespace paddle_lite::cuda
