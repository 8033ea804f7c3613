paddle_lite_add_test(framework_test deleter_chain_test.cc dlpack_test.cc pointer_test.cc
                     tensor_order_test.cc tensor_test.cc view_test.cc)

add_subdirectory(io)

paddle_lite_add_test(matmul_test blas_test.cc matmul_test.cc)
# An empty file hides the system's OpenBLAS.
file(CONFIGURE OUTPUT no_blas/libopenblas.so.0 CONTENT "")
add_test(NAME matmul_test_without_blas COMMAND matmul_test)
set_tests_properties(matmul_test_without_blas PROPERTIES ENVIRONMENT_MODIFICATION
  "LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/no_blas")

paddle_lite_add_test(eigen_test eigen_test.cc)
target_link_libraries(eigen_test PRIVATE Eigen3::Eigen paddle_lite_manual)
if(PADDLE_LITE_HAS_CUDA)
  target_sources(eigen_test PRIVATE eigen_cuda_operator.cu eigen_cuda_test.cc)
  target_compile_options(eigen_test PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-diag-suppress=20012>")
  # With its asserts, Eigen would end the process at the launch that a test makes fail.
  set_source_files_properties(eigen_cuda_operator.cu PROPERTIES COMPILE_DEFINITIONS NDEBUG)
  set_target_properties(eigen_test PROPERTIES CUDA_ARCHITECTURES 75-virtual)
endif()

if(PADDLE_LITE_HAS_CUDA)
  add_subdirectory(kernels/cuda)
endif()

add_library(paddle_lite_test_reference STATIC ../support/reference.cc)
target_link_libraries(paddle_lite_test_reference PUBLIC paddle_lite_test_support)
paddle_lite_add_test(backends_test cast_test.cc strided_copy_test.cc training/norm_test.cc)
target_link_libraries(backends_test PRIVATE paddle_lite_test_reference)

paddle_lite_add_test(offload_test training/offloader_test.cc training/prefetcher_test.cc)

add_subdirectory(distributed)

if(PADDLE_LITE_SANITIZE MATCHES "thread")
  # Eigen's own code has fences, of which GCC warns that TSan cannot see them.
  target_compile_options(eigen_test PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-tsan>"
                                            "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wno-tsan>")
endif()
