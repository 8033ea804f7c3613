if(NOT TARGET nccl_sim)
  return()
endif()

paddle_lite_add_test_program(nccl_test lifetime_test.cc nccl_test.cc suspension_test.cc)
target_link_libraries(nccl_test PRIVATE paddle_lite_collectives_suite)
add_test(NAME collectives_on_nccl
  COMMAND pl_cuda_sim --devices=8 -- $<TARGET_FILE:nccl_test>
          --gtest_filter=Nccl.*:DeviceInputs.*:*/cuda_1:*/cuda_3)
# The other sizes run what differs with the number of ranks.
add_test(NAME collectives_on_nccl_sizes
  COMMAND pl_cuda_sim --devices=8 -- $<TARGET_FILE:nccl_test>
          --gtest_filter=*Match*:*Stacked*:*Ring*-*/cpu_*:*/cuda_1:*/cuda_3)
set_tests_properties(collectives_on_nccl collectives_on_nccl_sizes PROPERTIES
  ENVIRONMENT "FLAGS_collective_backend=nccl;PADDLE_LITE_EXPECT_SIM=1")
