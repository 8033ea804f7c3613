# CMake compiles a .cu file to its target's C++ standard, which our targets raise to 20, but it
# learnt nvcc's option for that only in 3.25.2. The cache tells an application's directories too.
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
endif()
