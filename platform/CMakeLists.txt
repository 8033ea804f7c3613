paddle_lite_public_headers(
  device_context.h dtype.h error.h export.h flags.h logging.h place.h small_float.h stream.h)
paddle_lite_sources(device_context.cc dtype.cc error.cc flags.cc logging.cc place.cc stream.cc)
paddle_lite_public_headers(thread_pool.h version.h)
paddle_lite_sources(thread_pool.cc)
paddle_lite_sources(base/simd.cc base/text.cc)
paddle_lite_sources(
  os/file_size_limit.cc os/fork.cc os/launcher.cc os/lent_pool.cc os/machine.cc os/pages.cc
  os/parallel.cc os/threads.cc)
paddle_lite_sources(
  streams/capture.cc streams/capture_gate.cc streams/postponed_free.cc streams/timeline.cc
  streams/work_outcome.cc)

if(PADDLE_LITE_HAS_CUDA)
  paddle_lite_sources(
    cuda/call.cc cuda/cublas.cc cuda/ipc.cc cuda/nccl.cc cuda/nvtx.cc cuda/peer_access.cc
    cuda/runtime.cc cuda/shared_mapping.cc cuda/virtual_memory.cc)
else()
  paddle_lite_sources(cuda/no_cublas.cc cuda/no_nvtx.cc cuda/no_runtime.cc)
  set_source_files_properties(cuda/no_runtime.cc TARGET_DIRECTORY paddle_lite_objects
    PROPERTIES COMPILE_DEFINITIONS "PADDLE_LITE_WHY_NO_CUDA=\"${paddle_lite_why_no_cuda}\"")
endif()
