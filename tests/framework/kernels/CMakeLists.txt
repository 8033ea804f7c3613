# The CPU's kernels are tested through tensors, in ../ops and ../training. ../ops builds
# cpu/blas_test.cc, so that it runs with and without OpenBLAS.
if(PADDLE_LITE_HAS_CUDA)
  add_subdirectory(cuda)
endif()
