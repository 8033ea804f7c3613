paddle_lite_add_test(embedding_test fork_test.cc lifetime_test.cc)
if(PADDLE_LITE_HAS_CUDA)
  target_sources(embedding_test PRIVATE cuda_errors_test.cc application_cuda_test.cc peer_access_test.cc
    cublas_handle_test.cc)
endif()

# An application built with AddressSanitizer, whether or not the library is.
if(NOT PADDLE_LITE_SANITIZE MATCHES "thread")
  paddle_lite_add_test(sanitized_application_test sanitized_application_test.cc)
  target_compile_options(sanitized_application_test PRIVATE -fsanitize=address)
  target_link_options(sanitized_application_test PRIVATE -fsanitize=address)
endif()
