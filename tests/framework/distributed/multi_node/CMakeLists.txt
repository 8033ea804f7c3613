paddle_lite_add_test_program(multi_node_test callbacks_test.cc lost_rank_test.cc)
target_link_libraries(multi_node_test PRIVATE paddle_lite_collectives_suite)
add_test(NAME multi_node_test COMMAND multi_node_test --gtest_filter=Callbacks.*:NoMpi.*)

# callbacks_test.cc says how these two variables put the suite on callbacks.
set(filter_all */cpu_2:*/cpu_4)
set(filter_subgroup */cpu_3:-*Message*:*Send*)
set(filter_none */cpu_3:-*Subgroup*:*Message*:*Send*)
foreach(callbacks all subgroup none)
  add_test(NAME collectives_on_callbacks_${callbacks}
    COMMAND multi_node_test --gtest_filter=${filter_${callbacks}})
  set_tests_properties(collectives_on_callbacks_${callbacks} PROPERTIES
    ENVIRONMENT "FLAGS_collective_backend=mpi;PADDLE_LITE_TEST_CALLBACKS=${callbacks}")
endforeach()

# Open MPI's own threads are not built for ThreadSanitizer.
if(NOT PADDLE_LITE_HAS_MPI OR PADDLE_LITE_SANITIZE MATCHES thread)
  return()
endif()
paddle_lite_add_test_program(mpi_test mpi_jobs_test.cc mpi_test.cc)
target_link_libraries(mpi_test PRIVATE
  paddle_lite_collectives_suite paddle_lite_manual paddle_lite_mpi_objects)

# Runs mpi_test, after any further arguments, as two machines of two ranks. A `name` that ends in a
# number gives it that many ranks.
function(paddle_lite_add_mpi_run name filter)
  string(REGEX MATCH "[0-9]+$" ranks ${name})
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/two_machines.sh "${MPIEXEC_EXECUTABLE}"
                                ${ARGN} $<TARGET_FILE:mpi_test> --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "TEST_RANKS=${ranks}")
endfunction()

# Without the tests that skip at some sizes, as the ranks' reports of that would be interleaved.
foreach(ranks 1 2 3 8)
  paddle_lite_add_mpi_run(collectives_on_mpi_${ranks}
    */cpu_${ranks}:-*Subgroups*:*ADisagreement*:*ARefusalReaches*)
endforeach()
paddle_lite_add_mpi_run(collectives_on_mpi MpiWorld.*:*/cpu_4)
paddle_lite_add_mpi_run(mpi_of_the_application ApplicationsMpi.*)
paddle_lite_add_mpi_run(mpi_early_end MpiEarlyEnd.*)
paddle_lite_add_mpi_run(mpi_early_end_of_the_application ApplicationsMpiEarlyEnd.*)
paddle_lite_add_mpi_run(mpi_save ApplicationsMpiSave.*)
paddle_lite_add_mpi_run(mpi_save_on_one_thread ApplicationsMpiSaveOnOneThread.*)
if(TARGET nccl_sim)
  paddle_lite_add_mpi_run(collectives_on_mpi_and_nccl */cuda_4
    $<TARGET_FILE:pl_cuda_sim> --devices=4 --)
endif()

add_test(NAME mpich_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpich_test.sh $<TARGET_FILE:mpi_test>)
set_tests_properties(mpich_test PROPERTIES SKIP_RETURN_CODE 77)
