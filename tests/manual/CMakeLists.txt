paddle_lite_add_test(manual_test manual_test.cc)
target_link_libraries(manual_test PRIVATE paddle_lite_manual)

# ThreadSanitizer cannot see OpenMP's barriers.
find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND AND NOT PADDLE_LITE_SANITIZE MATCHES "thread")
  paddle_lite_add_test_program(manual_threads_test threads_test.cc)
  target_link_libraries(manual_threads_test PRIVATE paddle_lite_manual OpenMP::OpenMP_CXX)
  add_test(NAME manual_threads_test COMMAND manual_threads_test)
endif()

add_test(NAME manual_examples_are_all_tested
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_included.sh ${manual_examples})
