# An application of paddle_lite. ROUTE is "installed" or "subdirectory".
cmake_minimum_required(VERSION 3.25)
project(application LANGUAGES CXX)

set(repository ${PROJECT_SOURCE_DIR}/../../..)
cmake_path(NORMAL_PATH repository)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(ROUTE STREQUAL "subdirectory")
  add_subdirectory(${repository} paddle_lite)
endif()

set(CMAKE_CXX_STANDARD 14)  # The library's targets have to raise it.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)  # Warnings in the library's headers count.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O0;-Wall;-Wextra;-Wpedantic;-Werror>")
add_link_options(LINKER:--as-needed)

# First, because imported targets pass down to later subdirectories.
add_subdirectory(core)

if(ROUTE STREQUAL "installed")
  find_package(paddle_lite 0.1 CONFIG REQUIRED)
endif()
find_package(Threads REQUIRED)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${repository}/README.md)
set(readme "")
if(EXISTS ${repository}/README.md)
  file(READ ${repository}/README.md readme)
endif()
if(readme MATCHES "\n```cpp\n(.*)")
  string(FIND "${CMAKE_MATCH_1}" "\n```" end)
  string(SUBSTRING "${CMAKE_MATCH_1}" 0 ${end} example)
else()
  set(example "#include <cstdio>\nint main() { std::puts(\"README.md has no cpp block\"); return 1; }")
endif()
file(CONFIGURE OUTPUT readme.cc CONTENT "@example@\n" @ONLY)
add_executable(readme readme.cc)
target_link_libraries(readme PRIVATE paddle_lite::paddle_lite)

# The flag definitions have to reach this program through the application's own static library.
add_library(engine STATIC flags.cc)
target_link_libraries(engine PRIVATE paddle_lite::paddle_lite)
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_executable(flags empty.cc)
target_link_libraries(flags PRIVATE engine)

add_executable(glog glog.cc)
target_link_libraries(glog PRIVATE paddle_lite::paddle_lite)

find_package(Eigen3 CONFIG REQUIRED)
add_executable(eigen eigen.cc)
target_link_libraries(eigen PRIVATE paddle_lite::core Eigen3::Eigen Threads::Threads)
target_include_directories(eigen SYSTEM PRIVATE ${EIGEN3_INCLUDE_DIR})  # Its warnings do not count.

foreach(order first last)
  add_executable(own_names_${order} own_names.cc)
  target_include_directories(own_names_${order} PRIVATE own)
  target_link_libraries(own_names_${order} PRIVATE paddle_lite::paddle_lite)
endforeach()
target_compile_definitions(own_names_first PRIVATE OWN_HEADER_FIRST)

if(WITH_MPI)
  if(ROUTE STREQUAL "installed")
    find_package(paddle_lite CONFIG REQUIRED COMPONENTS mpi)
  endif()
  add_executable(mpi mpi.cc)
  target_compile_definitions(mpi PRIVATE OMPI_SKIP_MPICXX)  # Those bindings have warnings.
  target_link_libraries(mpi PRIVATE paddle_lite::paddle_lite paddle_lite::mpi)
endif()

if(WITH_CUDA)
  enable_language(CUDA)
  add_executable(kernel kernel.cu)
  target_link_libraries(kernel PRIVATE paddle_lite::core)
  set_target_properties(kernel PROPERTIES CUDA_ARCHITECTURES 90 CUDA_RUNTIME_LIBRARY Shared)
endif()

add_library(plugin OBJECT plugin.cc)
set_target_properties(plugin PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(plugin PRIVATE paddle_lite::core)
foreach(target core paddle_lite)
  add_library(plugin_${target} MODULE $<TARGET_OBJECTS:plugin>)
  set_target_properties(plugin_${target} PROPERTIES PREFIX "")
  target_link_libraries(plugin_${target} PRIVATE paddle_lite::${target})
endforeach()
add_executable(loader loader.cc)
target_compile_features(loader PRIVATE cxx_std_20)
target_link_libraries(loader PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
