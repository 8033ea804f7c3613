paddle_lite_add_test(platform_test
  flags_test.cc machine_test.cc parallel_test.cc small_float_test.cc stream_test.cc values_test.cc)
