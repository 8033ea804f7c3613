paddle_lite_add_test(offload_test offloader_test.cc prefetcher_test.cc)

paddle_lite_add_test(weights_test
  ../io/files.cc ../io/other_files.cc weight_cache_test.cc weight_device_test.cc weight_files.cc
  weight_memory_test.cc weight_order_test.cc weight_random_test.cc)
target_link_options(weights_test PRIVATE LINKER:--wrap=preadv)  # For weight_files.cc.
