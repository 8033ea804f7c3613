paddle_lite_add_test(memory_test
  arena_test.cc buddy_allocator_test.cc cache_test.cc copy_test.cc device_pages_test.cc
  limit_test.cc pinned_test.cc pool_test.cc recording_test.cc resident_test.cc resource_test.cc
  stream_order_test.cc whole_limit_test.cc)

if(PADDLE_LITE_HAS_CUDA)
  add_library(record_nvtx MODULE record_nvtx.cc)
  target_include_directories(record_nvtx SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  add_dependencies(memory_test record_nvtx)
  set_target_properties(record_nvtx PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_compile_definitions(memory_test PRIVATE
    PADDLE_LITE_PROFILER="$<TARGET_FILE_NAME:record_nvtx>")
endif()
