find_package(GTest CONFIG REQUIRED)

# The simulator has the functions and reads the fat binaries of one major version. With another,
# these directories take the build for one without CUDA, whose tests also use any GPU they find.
if(PADDLE_LITE_HAS_CUDA AND NOT CUDAToolkit_VERSION_MAJOR EQUAL 13)
  message(STATUS "paddle_lite: leaving out the CUDA simulator and the tests that need it, as it "
                 "needs CUDA Toolkit 13 and this is ${CUDAToolkit_VERSION}")
  set(PADDLE_LITE_HAS_CUDA OFF)
endif()
if(PADDLE_LITE_HAS_CUDA)
  add_subdirectory(cuda_sim)
endif()
if(PADDLE_LITE_REQUIRE_NCCL AND NOT TARGET nccl_sim)
  message(FATAL_ERROR "PADDLE_LITE_REQUIRE_NCCL=ON needs a build with CUDA, and NCCL's nccl.h. "
                      "Install libnccl-dev, or add its prefix to CMAKE_PREFIX_PATH.")
endif()

# UBSan's checks of each pointer take a third of a test's compile time. The library keeps them.
if(PADDLE_LITE_SANITIZE MATCHES undefined)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=null,vptr,alignment,pointer-overflow,object-size>")
endif()

include(manual/Extract.cmake)

add_library(paddle_lite_test_support STATIC
  support/files.cc support/main.cc support/ranks.cc support/reference.cc support/support.cc)
paddle_lite_unity(paddle_lite_test_support)
target_compile_options(paddle_lite_test_support PRIVATE -O1)
target_link_libraries(paddle_lite_test_support PUBLIC paddle_lite_internal GTest::gtest)

# Holds the precompiled headers that the test programs share.
if(PADDLE_LITE_SANITIZE)
  file(CONFIGURE OUTPUT test_headers.cc CONTENT "int main() {}\n")
  add_executable(test_headers ${CMAKE_CURRENT_BINARY_DIR}/test_headers.cc)
  target_compile_options(test_headers PRIVATE -O0)
  target_link_libraries(test_headers PRIVATE paddle_lite_test_support)
  paddle_lite_precompile(test_headers gtest/gtest.h)
endif()

# Registers COMMAND as it is, and in a CUDA build once more on the simulator, as NAME_on_sim.
function(paddle_lite_add_test_runs name)
  add_test(NAME ${name} COMMAND ${ARGN})
  if(PADDLE_LITE_HAS_CUDA)
    add_test(NAME ${name}_on_sim COMMAND pl_cuda_sim -- ${ARGN})
    # These take longer, and COST starts them first.
    set_tests_properties(${name}_on_sim PROPERTIES ENVIRONMENT PADDLE_LITE_EXPECT_SIM=1 COST 1)
  endif()
endfunction()

# A GoogleTest program of the given sources. Tests are not optimised, which halves the build.
function(paddle_lite_add_test_program name)
  add_executable(${name} ${ARGN})
  paddle_lite_unity(${name})
  if(PADDLE_LITE_HAS_CUDA)
    add_dependencies(${name} pl_cuda_sim)
  endif()
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O0>")
  target_link_libraries(${name} PRIVATE paddle_lite_test_support)
  if(TARGET test_headers)
    target_precompile_headers(${name} REUSE_FROM test_headers)
    target_compile_options(${name} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fpch-preprocess>")
  endif()
endfunction()

# The same, and its runs.
function(paddle_lite_add_test name)
  paddle_lite_add_test_program(${name} ${ARGN})
  paddle_lite_add_test_runs(${name} $<TARGET_FILE:${name}>)
endfunction()

add_subdirectory(platform)
add_subdirectory(memory)
add_subdirectory(framework)
add_subdirectory(paddle_lite)
add_subdirectory(tools)

# These cut across the layers.
add_subdirectory(safety)
add_subdirectory(growth)
add_subdirectory(embedding)
add_subdirectory(fuzz)
add_subdirectory(manual)
add_subdirectory(consumers)
