// A namespace of its own, or a static link would merge these templates with the application's,
// which may come from another version or instruction set.
#define Eigen paddle_lite_eigen
#define EIGEN_DONT_PARALLELIZE

#include <Eigen/Core>

#include "framework/kernels/cpu/blas.h"

namespace paddle_lite::kernels::cpu {
namespace {

template <int kOrder>
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, kOrder>;
template <typename Plain>
using Map = Eigen::Map<Plain, Eigen::Unaligned, Eigen::OuterStride<>>;

template <int kOrderA, int kOrderB>
void Accumulate(const Sgemm& sgemm, Map<Matrix<Eigen::RowMajor>>& c) {
  const Map<const Matrix<kOrderA>> a(sgemm.a.data, sgemm.m, sgemm.k, sgemm.a.leading);
  const Map<const Matrix<kOrderB>> b(sgemm.b.data, sgemm.k, sgemm.n, sgemm.b.leading);
  c.noalias() += a * b;
}

}  // namespace

void MultiplyWithEigen(const Sgemm& sgemm) {
  using Eigen::ColMajor;
  using Eigen::RowMajor;
  Map<Matrix<RowMajor>> c(sgemm.c, sgemm.m, sgemm.n, sgemm.c_leading);
  if (!sgemm.add) c.setZero();
  if (sgemm.a.transposed) {
    if (sgemm.b.transposed) {
      Accumulate<ColMajor, ColMajor>(sgemm, c);
    } else {
      Accumulate<ColMajor, RowMajor>(sgemm, c);
    }
  } else {
    if (sgemm.b.transposed) {
      Accumulate<RowMajor, ColMajor>(sgemm, c);
    } else {
      Accumulate<RowMajor, RowMajor>(sgemm, c);
    }
  }
}

}  // namespace paddle_lite::kernels::cpu
