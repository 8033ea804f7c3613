# The CUDA simulator, its launcher and their tests; see docs/simulator.md. Nothing is installed.
find_package(Threads REQUIRED)

# The simulator is compiled alike in every preset, so that ccache builds it once. Sanitizers would
# add little: it checks a kernel's accesses itself, and shows ThreadSanitizer what it should see.
set(CMAKE_CXX_FLAGS_RELEASE "")
function(compile_alike target)
  set_target_properties(${target} PROPERTIES COMPILE_OPTIONS "${paddle_lite_warnings};-O1")
endfunction()

add_library(cuda_sim_config STATIC config.cc errors.cc)
target_include_directories(cuda_sim_config PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(cuda_sim_config SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
compile_alike(cuda_sim_config)

find_library(PADDLE_LITE_ZSTD zstd)
find_path(PADDLE_LITE_ZSTD_INCLUDE zstd.h)
if(NOT PADDLE_LITE_ZSTD OR NOT PADDLE_LITE_ZSTD_INCLUDE)
  message(FATAL_ERROR "The CUDA simulator needs zstd. Install libzstd-dev, or pass "
                      "-DPADDLE_LITE_BUILD_TESTS=OFF.")
endif()

# These run for every element.
set(inner_loops api_cublas.cc ptx/interpreter.cc ptx/operations.cc ptx/shared_memory.cc
  shared_file.cc)
set_source_files_properties(${inner_loops} PROPERTIES COMPILE_OPTIONS -O3)

add_library(cuda_sim SHARED ${inner_loops}
  api_device.cc api_driver.cc api_ipc.cc api_launch.cc api_memory.cc api_pool.cc api_stream.cc
  control.cc device_view.cc device_view_multicast.cc devices.cc history.cc kernels.cc memory.cc
  memory_handles.cc memory_sharing.cc memory_virtual.cc multicast.cc ptx/decoder.cc ptx/fatbin.cc
  ptx/module.cc races.cc runtime.cc scheduler.cc streams.cc tsan.cc)
paddle_lite_unity(cuda_sim)
target_include_directories(cuda_sim SYSTEM PRIVATE ${PADDLE_LITE_ZSTD_INCLUDE})
compile_alike(cuda_sim)
target_link_libraries(cuda_sim PRIVATE cuda_sim_config Threads::Threads ${PADDLE_LITE_ZSTD})
# Its thread and fork handlers last as long as the process, so it may not be unloaded.
target_link_options(cuda_sim PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:-z,nodelete")
set_target_properties(cuda_sim PROPERTIES
  OUTPUT_NAME cudart
  SUFFIX .so.13
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda_sim
  CXX_VISIBILITY_PRESET default
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_custom_command(TARGET cuda_sim POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink libcudart.so.13
          ${PROJECT_BINARY_DIR}/cuda_sim/libcublas.so.13)

add_executable(pl_cuda_sim pl_cuda_sim.cc)
target_link_libraries(pl_cuda_sim PRIVATE cuda_sim_config)
compile_alike(pl_cuda_sim)
add_dependencies(pl_cuda_sim cuda_sim)

# These link the real runtime, as any program does, and meet the simulator only when launched.
foreach(suite conformance kernels races strictness)
  set(test cuda_sim_${suite}_test)
  add_executable(${test} ${suite}_test.cc)
  paddle_lite_unity(${test})
  target_include_directories(${test} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${test} PRIVATE CUDA::cudart GTest::gtest_main ${CMAKE_DL_LIBS})
  target_compile_options(${test} PRIVATE -O0)
  add_dependencies(${test} pl_cuda_sim)
  add_test(NAME ${test} COMMAND pl_cuda_sim -- $<TARGET_FILE:${test}>)
endforeach()
add_library(cuda_sim_planted OBJECT planted.cu)
target_include_directories(cuda_sim_planted PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cuda_sim_kernels_test PRIVATE cuda_sim_planted)
target_link_libraries(cuda_sim_conformance_test PRIVATE cuda_sim_planted)
target_sources(cuda_sim_conformance_test PRIVATE
  conformance_capture_test.cc conformance_compute_test.cc conformance_multicast_test.cc
  conformance_virtual_test.cc)

add_executable(cuda_sim_probe probe.cc)
target_link_libraries(cuda_sim_probe PRIVATE CUDA::cudart)
add_test(NAME cuda_sim_launcher_test
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/launcher_test.sh $<TARGET_FILE:pl_cuda_sim> $<TARGET_FILE:cuda_sim_probe>)

set_tests_properties(
  cuda_sim_conformance_test cuda_sim_kernels_test cuda_sim_races_test cuda_sim_strictness_test
  cuda_sim_launcher_test
  PROPERTIES TIMEOUT 120 ENVIRONMENT_MODIFICATION CUDA_VISIBLE_DEVICES=unset:)

add_subdirectory(nccl)
