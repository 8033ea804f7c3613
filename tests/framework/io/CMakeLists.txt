paddle_lite_add_test(io_test
  access_test.cc cast_and_slice_test.cc checkpoint_test.cc files.cc folder_test.cc format_test.cc
  header_test.cc hostile_test.cc load_test.cc mount_test.cc other_files.cc quantised_test.cc
  read_into_test.cc reader_test.cc save_test.cc)
foreach(call close fstat fstatfs openat renameat)  # For mount_test.cc.
  target_link_options(io_test PRIVATE LINKER:--wrap=${call})
endforeach()

if(PADDLE_LITE_BUILD_TOOLS)
  target_sources(io_test PRIVATE verify_test.cc)
  target_link_libraries(io_test PRIVATE paddle_lite_verify)
  paddle_lite_add_test_runs(pl_load_test
    bash ${CMAKE_CURRENT_SOURCE_DIR}/pl_load_test.sh $<TARGET_FILE:pl_load>)
endif()
