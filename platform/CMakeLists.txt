paddle_lite_public_headers(
  device_context.h dtype.h error.h export.h flags.h logging.h place.h small_float.h stream.h)
paddle_lite_sources(
  device_context.cc dtype.cc error.cc flags.cc fork.cc logging.cc machine.cc parallel.cc place.cc
  simd.cc stream.cc text.cc timeline.cc)

paddle_lite_sources(outcome.cc launcher.cc postponed_free.cc file_size_limit.cc)

if(PADDLE_LITE_HAS_CUDA)
  paddle_lite_sources(
    cuda/call.cc cuda/cublas.cc cuda/ipc.cc cuda/nccl.cc cuda/nvtx.cc cuda/peer_access.cc
    cuda/runtime.cc)
else()
  paddle_lite_sources(cuda/no_nvtx.cc cuda/no_runtime.cc)
endif()
