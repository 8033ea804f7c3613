// The float32 matrix product, from OpenBLAS, or from Eigen where that is not installed.
//
// Note [OpenBLAS threads]: their count is one setting for the whole process, it changes the bits,
// and a fork while they work hangs. So an OpenBLAS that this library loaded is held at one thread
// while a BlasHold exists, and the caller spreads the work. One that the application had loaded is
// the application's to set. Either way a fork waits until no BlasHold exists, as a child would
// inherit OpenBLAS's locks.
#pragma once

#include <cstdint>

namespace paddle_lite::kernels::cpu {

// c (m x n) becomes a (m x k) times b (k x n), laid out as in Gemm. Sizes are from 1 to INT_MAX.
struct Sgemm {
  struct Input {
    const float* data;
    bool transposed;
    std::int64_t leading;
  };

  std::int64_t m, n, k;
  Input a, b;
  float* c;
  std::int64_t c_leading;
  bool add = false;  // Adds to c instead.
};

// A hold on the BLAS, which the first one opens. A thread has one at a time, and does not fork
// while it does.
class BlasHold {
 public:
  BlasHold();
  ~BlasHold();
  BlasHold(const BlasHold&) = delete;
  BlasHold& operator=(const BlasHold&) = delete;

  bool is_openblas() const;
  // Whether Multiply uses no thread but its caller's, so that several should call it at once.
  bool runs_on_caller() const;
  void Multiply(const Sgemm& sgemm) const;
};

void MultiplyWithEigen(const Sgemm& sgemm);

}  // namespace paddle_lite::kernels::cpu
