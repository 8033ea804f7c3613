# Builds application/, a project of its own, against the installed package and through add_subdirectory,
# and runs its programs. An application would need our sanitizer's options, so those builds leave this out.
if(PADDLE_LITE_SANITIZE)
  return()
endif()

# With the same options as this build, ccache already holds the objects that a subdirectory needs.
set(application_options -G ${CMAKE_GENERATOR} -DCMAKE_BUILD_TYPE=$<CONFIG> -DWITH_MPI=${PADDLE_LITE_HAS_MPI}
  -DWITH_CUDA=$<BOOL:${CMAKE_CUDA_COMPILER_LOADED}>)
foreach(name BUILD_SHARED_LIBS CMAKE_COMPILE_WARNING_AS_ERROR CMAKE_CXX_COMPILER CMAKE_CXX_FLAGS
             CMAKE_CXX_COMPILER_LAUNCHER CMAKE_CUDA_COMPILER CMAKE_CUDA_COMPILER_LAUNCHER
             CMAKE_CUDA_ARCHITECTURES CMAKE_PREFIX_PATH CUDAToolkit_ROOT PADDLE_LITE_WITH_CUDA
             PADDLE_LITE_WITH_MPI)
  if(DEFINED ${name})
    string(REPLACE ";" "$<SEMICOLON>" value "${${name}}")
    list(APPEND application_options -D${name}=${value})
  endif()
endforeach()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
foreach(route installed subdirectory)
  set(name consumer_${route})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${route})
  add_test(NAME ${name}_builds
    COMMAND ${here}/build_application.sh ${route} ${PROJECT_BINARY_DIR} ${folder} ${application_options})
  set_tests_properties(${name}_builds PROPERTIES
    FIXTURES_SETUP ${name} TIMEOUT 1200 RESOURCE_LOCK compiler)

  set(checks ${name}_runs ${name}_readme)
  paddle_lite_add_test_runs(${name}_runs ${here}/run_application.sh ${folder}/bin)
  paddle_lite_add_test_runs(${name}_readme ${folder}/bin/readme)
  if(PADDLE_LITE_HAS_CUDA)
    list(APPEND checks ${name}_runs_on_sim ${name}_readme_on_sim)
  endif()
  if(route STREQUAL "installed")
    add_test(NAME ${name}_files COMMAND ${here}/check_prefix.sh ${folder}/prefix)
    add_test(NAME ${name}_without_cmake COMMAND
      ${here}/check_compiler.sh ${CMAKE_CXX_COMPILER} ${folder}/prefix ${PROJECT_VERSION} ${folder}/readme.cc)
    list(APPEND checks ${name}_files ${name}_without_cmake)
  endif()
  # The README's program may write files.
  set_tests_properties(${checks} PROPERTIES
    FIXTURES_REQUIRED ${name} RESOURCE_LOCK ${name} WORKING_DIRECTORY ${folder})
  set_tests_properties(${name}_builds ${checks} PROPERTIES LABELS consumers)
endforeach()

# Never built: it puts the application's sources in compile_commands.json, for clang-tidy and editors.
add_library(consumer_sources OBJECT EXCLUDE_FROM_ALL
  application/core/own_gflags.cc application/eigen.cc application/flags.cc application/glog.cc application/loader.cc
  application/own_names.cc application/plugin.cc)
target_include_directories(consumer_sources PRIVATE application/own)
target_link_libraries(consumer_sources PRIVATE paddle_lite::paddle_lite Eigen3::Eigen)
if(PADDLE_LITE_HAS_CUDA)
  target_sources(consumer_sources PRIVATE application/kernel.cu)
endif()
if(PADDLE_LITE_HAS_MPI)
  target_sources(consumer_sources PRIVATE application/mpi.cc)
  target_link_libraries(consumer_sources PRIVATE paddle_lite::mpi)
endif()
