if(PADDLE_LITE_HAS_CUDA)
  paddle_lite_add_test(cuda_ipc_test
    failure_test.cc memory_test.cc multicast_test.cc no_peer_access_test.cc ordering_test.cc
    outcome_test.cc stream_order_test.cc)
  target_link_libraries(cuda_ipc_test PRIVATE paddle_lite_manual)
  add_test(NAME collectives_on_legacy_ipc
    COMMAND pl_cuda_sim --no_virtual_memory -- $<TARGET_FILE:ranks_test> --gtest_filter=*/cuda_3)
  add_test(NAME cuda_ipc_test_on_legacy_ipc
    COMMAND pl_cuda_sim --no_virtual_memory -- $<TARGET_FILE:cuda_ipc_test> --gtest_filter=Ipc*)
  set_tests_properties(collectives_on_legacy_ipc cuda_ipc_test_on_legacy_ipc PROPERTIES
    ENVIRONMENT PADDLE_LITE_EXPECT_SIM=1)
endif()
