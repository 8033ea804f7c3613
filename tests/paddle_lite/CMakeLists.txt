# tools/python_test.sh runs python/, on an installed wheel.
paddle_lite_add_test(gflags_test gflags_test.cc)
target_link_libraries(gflags_test PRIVATE paddle_lite_gflags_glog)

if(PADDLE_LITE_BUILD_EXAMPLES AND PADDLE_LITE_BUILD_TOOLS)
  add_subdirectory(examples)
endif()
