if(NOT PADDLE_LITE_HAS_CUDA)
  return()
endif()

paddle_lite_add_test(safety_test actor.cc actor_graphs.cc actor_indexing.cc model.cc order_test.cc
                     random_program_test.cc recovery_test.cc short_streams_test.cc)

paddle_lite_add_test(fault_test fault_test.cc file_fault_test.cc freeing_test.cc
                     sweep.cc system_faults.cc)
# The last four are operator new and new[], plain and aligned.
foreach(call mmap mprotect mlock2 posix_memalign pthread_create close fsync linkat renameat
             _Znwm _Znam _ZnwmSt11align_val_t _ZnamSt11align_val_t)
  target_link_options(fault_test PRIVATE LINKER:--wrap=${call})
endforeach()

# The same on cudaMalloc's chunks.
foreach(test safety_test fault_test)
  add_test(NAME ${test}_on_chunks COMMAND pl_cuda_sim --no_virtual_memory -- $<TARGET_FILE:${test}>)
  set_tests_properties(${test}_on_chunks PROPERTIES ENVIRONMENT PADDLE_LITE_EXPECT_SIM=1 COST 1)
endforeach()
