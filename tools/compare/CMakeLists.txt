# The workers that compare.py runs, built as an application of the shared library would be. tools/compare.sh
# configures this with TORCH_DIR, the folder of PyTorch's Python package.
cmake_minimum_required(VERSION 3.25)
project(paddle_lite_compare LANGUAGES CXX)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(BUILD_SHARED_LIBS ON)
set(PADDLE_LITE_WITH_GFLAGS OFF)
set(PADDLE_LITE_WITH_MPI OFF)
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
find_program(CMAKE_CUDA_COMPILER_LAUNCHER ccache)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
add_subdirectory(${root} paddle_lite EXCLUDE_FROM_ALL)

set(CMAKE_CXX_STANDARD 20)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-plt)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

# Only the CPU's half. PyTorch's own CMake package would load its CUDA libraries into every program.
add_library(torch INTERFACE)
target_include_directories(torch SYSTEM INTERFACE ${TORCH_DIR}/include)
target_link_libraries(torch INTERFACE ${TORCH_DIR}/lib/libtorch_cpu.so ${TORCH_DIR}/lib/libc10.so)

function(add_worker name)
  add_executable(${name} workers/${name}.cc)
  target_include_directories(${name} PRIVATE ${root})
  target_link_libraries(${name} PRIVATE Threads::Threads ${ARGN})
endfunction()

add_worker(ours paddle_lite::core ZLIB::ZLIB)
add_worker(limits paddle_lite::core)
add_worker(mallocs ${CMAKE_DL_LIBS})
add_worker(libtorch torch)
add_worker(ranks paddle_lite::core MPI::MPI_CXX)
target_compile_definitions(ranks PRIVATE OMPI_SKIP_MPICXX)
# Or the time that writing the tensor takes would depend on where its loop happens to be aligned.
target_compile_options(ranks PRIVATE -funroll-loops)
add_worker(starter)
add_worker(hello_ours paddle_lite::core)
add_worker(hello_libtorch torch)
add_worker(hello_nothing)
