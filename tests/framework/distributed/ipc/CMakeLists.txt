if(PADDLE_LITE_HAS_CUDA)
  paddle_lite_add_test(ipc_test failure_test.cc outcome_test.cc ordering_test.cc
    stream_order_test.cc)
  target_sources(ipc_test PRIVATE memory_test.cc no_peer_access_test.cc)
  target_link_libraries(ipc_test PRIVATE paddle_lite_test_ranks)
endif()
