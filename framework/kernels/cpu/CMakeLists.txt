paddle_lite_sources(
  cast.cc copy.cc indexed.cc norm.cc norm_runs.cc reduction.cc scalar_cast.cc scaled_sum.cc
  transpose.cc)

paddle_lite_sources(blas.cc blas_eigen.cc gemm.cc)
