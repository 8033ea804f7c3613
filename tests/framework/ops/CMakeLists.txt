paddle_lite_add_test(copy_test cast_test.cc complex_test.cc storage_dtypes_test.cc strided_copy_test.cc)
paddle_lite_add_test(ops_test graph_device_test.cc graph_test.cc indexing_test.cc print_test.cc)

paddle_lite_add_test(matmul_test ../kernels/cpu/blas_test.cc matmul_test.cc)
# An empty file hides the system's OpenBLAS.
file(CONFIGURE OUTPUT no_blas/libopenblas.so.0 CONTENT "")
add_test(NAME matmul_test_without_blas COMMAND matmul_test)
set_tests_properties(matmul_test_without_blas PROPERTIES ENVIRONMENT_MODIFICATION
  "LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/no_blas")
