# Sets PADDLE_LITE_HAS_CUDA from PADDLE_LITE_WITH_CUDA (AUTO, ON or OFF) and the toolkit at hand,
# and with it enables the CUDA language for this project's directories.
set(PADDLE_LITE_HAS_CUDA OFF)
if(PADDLE_LITE_WITH_CUDA)
  find_package(CUDAToolkit 13 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(PADDLE_LITE_HAS_CUDA ON)
  elseif(NOT PADDLE_LITE_WITH_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR
      "PADDLE_LITE_WITH_CUDA=${PADDLE_LITE_WITH_CUDA} needs CUDA Toolkit 13 or later, with nvcc. "
      "Name its folder with -DCUDAToolkit_ROOT=DIR, or pass -DPADDLE_LITE_WITH_CUDA=OFF.")
  endif()
endif()

if(NOT PADDLE_LITE_HAS_CUDA)
  if(PADDLE_LITE_WITH_CUDA)
    message(STATUS "paddle_lite: building without CUDA (it needs CUDA Toolkit 13 or later)")
  else()
    message(STATUS "paddle_lite: building without CUDA")
  endif()
  return()
endif()
message(STATUS "paddle_lite: building with CUDA ${CUDAToolkit_VERSION}")

# An application's own choice of any of these three stands.
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "CUDA compiler" FORCE)
endif()
if(NOT CMAKE_CUDA_COMPILER_LOADED AND NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code for Ampere, Ada and Hopper; the driver compiles PTX for Turing and for later GPUs.
  set(architectures 75-virtual 80-real 90)
  if(PADDLE_LITE_SANITIZE)
    set(architectures 90-virtual)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures")
endif()
enable_language(CUDA)
# For CI. Unlike CUDAARCHS it is not cached, so a later build in the same folder has them all again.
if(DEFINED ENV{PADDLE_LITE_ONLY_CUDA_ARCHITECTURE} AND NOT PADDLE_LITE_SANITIZE)
  set(CMAKE_CUDA_ARCHITECTURES $ENV{PADDLE_LITE_ONLY_CUDA_ARCHITECTURE})
endif()

if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake 3.25.1 predates nvcc's C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
# pl_cuda_sim can replace the runtime only while it is a shared library.
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)

# No -Wpedantic: it objects to the line markers in the code that nvcc generates.
set(cuda_options -Wall -Wextra -Wno-missing-field-initializers ${paddle_lite_sanitize_options})
list(TRANSFORM cuda_options PREPEND -Xcompiler=)
add_compile_options("$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:--expt-relaxed-constexpr;${cuda_options}>")
