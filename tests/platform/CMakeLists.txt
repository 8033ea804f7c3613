paddle_lite_add_test(platform_test
  flags_test.cc machine_test.cc parallel_test.cc small_float_test.cc stream_test.cc values_test.cc)

paddle_lite_add_test(gflags_test gflags_test.cc)
target_link_libraries(gflags_test PRIVATE paddle_lite_gflags_glog)
