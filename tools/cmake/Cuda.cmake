# Sets PADDLE_LITE_HAS_CUDA from PADDLE_LITE_WITH_CUDA (AUTO, ON or OFF) and the toolkit at hand,
# and with it enables the CUDA language for this project's directories. Without it,
# paddle_lite_why_no_cuda is the reason, which the library repeats to whoever asks for a GPU.
set(PADDLE_LITE_HAS_CUDA OFF)
set(oldest_toolkit 12.8)  # The first with cudaStreamGetDevice, and with Blackwell.
if(PADDLE_LITE_WITH_CUDA)
  find_package(CUDAToolkit ${oldest_toolkit} QUIET)
endif()
if(NOT PADDLE_LITE_WITH_CUDA)
  set(paddle_lite_why_no_cuda "PADDLE_LITE_WITH_CUDA was OFF")
elseif(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  set(PADDLE_LITE_HAS_CUDA ON)
else()
  set(problem "no CUDA Toolkit with nvcc was found")
  if(CUDAToolkit_VERSION AND CUDAToolkit_VERSION VERSION_LESS oldest_toolkit)
    set(problem "CUDA Toolkit ${CUDAToolkit_VERSION} is too old")
  endif()
  set(paddle_lite_why_no_cuda
    "${problem}. Install CUDA Toolkit ${oldest_toolkit} or later, and build in a new folder")
  if(NOT PADDLE_LITE_WITH_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR
      "PADDLE_LITE_WITH_CUDA is ${PADDLE_LITE_WITH_CUDA}, but ${paddle_lite_why_no_cuda}. "
      "-DCUDAToolkit_ROOT=DIR names a toolkit, and -DPADDLE_LITE_WITH_CUDA=OFF does without.")
  elseif(problem MATCHES "too old")
    # Its owner expects a GPU, and tools/quickstart.sh hides status messages.
    message(WARNING "paddle_lite cannot use a GPU, as ${paddle_lite_why_no_cuda}.")
  endif()
endif()

if(NOT PADDLE_LITE_HAS_CUDA)
  message(STATUS "paddle_lite: building without CUDA, as ${paddle_lite_why_no_cuda}")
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
  # Machine code for Turing, Ampere with Ada, Hopper and Blackwell's two families. The driver
  # compiles Hopper's PTX for any later GPU, and the simulator interprets it.
  set(architectures 75-real 80-real 90 100-real 120-real)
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
