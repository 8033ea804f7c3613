# Objects, so that every backend can run the same suite.
add_library(paddle_lite_collectives_suite OBJECT
  collectives_test.cc inputs_test.cc messages_test.cc parts_test.cc)
paddle_lite_unity(paddle_lite_collectives_suite)
target_compile_options(paddle_lite_collectives_suite PRIVATE -O0)
target_link_libraries(paddle_lite_collectives_suite PUBLIC paddle_lite_test_support)

paddle_lite_add_test(ranks_test
  group_test.cc launchers_test.cc local/failure_test.cc local/messages_test.cc
  local/waiting_test.cc signal_threads_test.cc symmetric_resources_test.cc symmetric_test.cc)
target_link_libraries(ranks_test PRIVATE paddle_lite_collectives_suite paddle_lite_manual)

add_subdirectory(cuda_ipc)
add_subdirectory(fused)
add_subdirectory(multi_node)
add_subdirectory(nccl)
