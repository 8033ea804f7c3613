# A stand-in for libnccl.so.2, beside the simulator. It is built against the real header, which
# checks the ABI that platform/cuda/nccl.cc declares.
find_path(nccl_include nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} NO_CACHE)
if(NOT nccl_include)
  message(STATUS "paddle_lite: there is no nccl.h, so the NCCL backend is not tested")
  return()
endif()

add_library(nccl_sim SHARED api.cc shared_communicator.cc)
target_include_directories(nccl_sim PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(nccl_sim SYSTEM PRIVATE ${nccl_include})
target_link_libraries(nccl_sim PRIVATE CUDA::cudart)
set_target_properties(nccl_sim PROPERTIES
  OUTPUT_NAME nccl
  SUFFIX .so.2
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda_sim
  CXX_VISIBILITY_PRESET default)
add_dependencies(pl_cuda_sim nccl_sim)
