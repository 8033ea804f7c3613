paddle_lite_add_test(platform_test
  device_context_test.cc flags_test.cc machine_test.cc parallel_test.cc small_float_test.cc
  stream_test.cc thread_pool_test.cc values_test.cc)
if(PADDLE_LITE_HAS_CUDA)
  target_sources(platform_test PRIVATE cuda_libraries_test.cc)
endif()
