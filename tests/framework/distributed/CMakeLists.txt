add_library(paddle_lite_test_ranks STATIC ../../support/ranks.cc)
target_link_libraries(paddle_lite_test_ranks PUBLIC paddle_lite_test_reference)

# Objects, so that other backends can run the same suite.
add_library(paddle_lite_collectives_suite OBJECT collectives_test.cc inputs_test.cc)
target_compile_options(paddle_lite_collectives_suite PRIVATE -O0)
target_link_libraries(paddle_lite_collectives_suite PUBLIC paddle_lite_test_ranks)

paddle_lite_add_test(ranks_test
  failure_test.cc group_test.cc launchers_test.cc symmetric_test.cc waiting_test.cc)
target_sources(ranks_test PRIVATE signal_threads_test.cc symmetric_resources_test.cc)
target_link_libraries(ranks_test PRIVATE paddle_lite_collectives_suite paddle_lite_test_ranks)

add_subdirectory(ipc)
add_subdirectory(wide)
add_subdirectory(fused)
