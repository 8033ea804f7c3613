if(PADDLE_LITE_HAS_CUDA)
  paddle_lite_add_test(cuda_ipc_test
    failure_test.cc memory_test.cc no_peer_access_test.cc ordering_test.cc outcome_test.cc
    stream_order_test.cc)
endif()
