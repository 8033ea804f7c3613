if(PADDLE_LITE_BUILD_TOOLS)
  paddle_lite_add_test(tools_test commands_test.cc trace_test.cc)
  target_link_libraries(tools_test PRIVATE paddle_lite_trace nlohmann_json::nlohmann_json)
  target_compile_definitions(tools_test PRIVATE
    PADDLE_LITE_RECORDINGS="${CMAKE_CURRENT_SOURCE_DIR}/recordings")
  add_dependencies(tools_test pl_bandwidth pl_info pl_replay)
  if(PADDLE_LITE_HAS_CUDA AND NOT PADDLE_LITE_SANITIZE)
    paddle_lite_add_test_program(trace_limits_test trace_limits_test.cc)
    target_link_libraries(trace_limits_test PRIVATE paddle_lite_trace)
    target_compile_definitions(trace_limits_test PRIVATE
      PADDLE_LITE_TRACES="${PROJECT_SOURCE_DIR}/tools/compare/traces")
    add_test(NAME trace_limits_test COMMAND pl_cuda_sim -- $<TARGET_FILE:trace_limits_test>)
  endif()
  add_test(NAME pl_launch_test
    COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/pl_launch_test.sh $<TARGET_FILE:pl_launch>)
endif()

if(NOT PADDLE_LITE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/old_cuda_test.sh)
  add_test(NAME old_toolkit_test COMMAND ${script} toolkit ${CMAKE_CXX_COMPILER} ${PROJECT_SOURCE_DIR})
  if(CMAKE_CUDA_COMPILER_LOADED AND PADDLE_LITE_BUILD_TOOLS)
    add_test(NAME old_driver_test COMMAND
      ${script} driver ${CMAKE_CXX_COMPILER} $<TARGET_FILE:pl_info> ${CUDAToolkit_VERSION_MAJOR})
  endif()
endif()
add_test(NAME quickstart_test
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/quickstart_test.sh ${PROJECT_SOURCE_DIR}/tools/quickstart.sh)

if(TARGET pl_gpu_bench AND TARGET pl_cuda_sim AND PADDLE_LITE_BUILD_TOOLS AND NOT PADDLE_LITE_SANITIZE)
  add_test(NAME gpu_bundle_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/gpu_bundle_test.sh
    ${PROJECT_SOURCE_DIR}/tools/gpu_bundle.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(gpu_bundle_test PROPERTIES ENVIRONMENT_MODIFICATION CUDA_VISIBLE_DEVICES=unset:)
endif()
