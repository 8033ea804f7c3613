paddle_lite_add_test(interop_test dlpack_test.cc eigen_test.cc)
target_link_libraries(interop_test PRIVATE Eigen3::Eigen paddle_lite_manual)
if(PADDLE_LITE_HAS_CUDA)
  target_sources(interop_test PRIVATE eigen_cuda_operator.cu eigen_cuda_test.cc)
  target_compile_options(interop_test PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-diag-suppress=20012>")
  # With its asserts, Eigen would end the process at the launch that a test makes fail.
  set_source_files_properties(eigen_cuda_operator.cu PROPERTIES COMPILE_DEFINITIONS NDEBUG)
  set_target_properties(interop_test PROPERTIES CUDA_ARCHITECTURES 75-virtual)
endif()

if(PADDLE_LITE_SANITIZE MATCHES "thread")
  # Eigen's own code has fences, of which GCC warns that TSan cannot see them.
  target_compile_options(interop_test PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-tsan>"
                                              "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wno-tsan>")
endif()
