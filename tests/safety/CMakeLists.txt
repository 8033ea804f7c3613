if(NOT PADDLE_LITE_HAS_CUDA)
  return()
endif()

paddle_lite_add_test(safety_test actor.cc model.cc order_test.cc random_program_test.cc
                     recovery_test.cc)

paddle_lite_add_test(fault_test fault_test.cc file_fault_test.cc sweep.cc system_faults.cc)
foreach(call mmap mprotect mlock2 posix_memalign pthread_create close fsync linkat renameat)
  target_link_options(fault_test PRIVATE LINKER:--wrap=${call})
endforeach()
