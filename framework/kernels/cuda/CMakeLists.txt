if(NOT PADDLE_LITE_HAS_CUDA)
  paddle_lite_sources(no_kernels.cc)
  return()
endif()

set(kernel_sources
  clip.cu collective.cu copy.cu indexed.cu multicast.cu norm.cu recode.cu scaled_sum.cu
  transpose.cu write_words.cu)
paddle_lite_sources(${kernel_sources} matmul.cc segments.cc)

# A kernel that spills or uses local memory runs far below the speed of memory. The kernels are tuned
# for CUDA 13's ptxas; 12.8's spills a few bytes on Blackwell.
if(CUDAToolkit_VERSION VERSION_LESS 13)
  return()
endif()
set(options -Xptxas=--warn-on-spills -Xptxas=--warn-on-local-memory-usage)
if(CMAKE_COMPILE_WARNING_AS_ERROR)
  list(APPEND options -Xptxas=--warning-as-error)
endif()
set_source_files_properties(${kernel_sources} TARGET_DIRECTORY paddle_lite_objects
  PROPERTIES COMPILE_OPTIONS "${options}")
