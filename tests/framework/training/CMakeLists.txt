paddle_lite_add_test(norm_test complex_norm_test.cc norm_ranks_test.cc norm_test.cc)

paddle_lite_add_test(state_test load_state_test.cc save_state_ranks_test.cc save_state_test.cc)

# These use no device, so they have no run on the simulator.
if(PADDLE_LITE_BUILD_TOOLS)
  paddle_lite_add_test_program(stored_states_test stored_states_test.cc)
  add_dependencies(stored_states_test pl_load)
  target_compile_definitions(stored_states_test PRIVATE
    PADDLE_LITE_STORED_STATES="${CMAKE_CURRENT_SOURCE_DIR}/stored_states")
  add_test(NAME stored_states_test COMMAND stored_states_test)
endif()

paddle_lite_add_test_program(state_fault_test file_calls.cc state_fault_test.cc)
add_test(NAME state_fault_test COMMAND state_fault_test)
foreach(call close faccessat fallocate fchmod fchown fcntl flock fstat fstatfs fsync getentropy
             listxattr lstat mkdir mmap open openat pthread_create pwrite renameat renameat2 rmdir
             statx unlinkat)
  target_link_options(state_fault_test PRIVATE LINKER:--wrap=${call})
endforeach()
