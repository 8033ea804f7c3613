if(PADDLE_LITE_HAS_CUDA)
  paddle_lite_sources(
    device_peer_buffers.cc device_source.cc ipc_transport.cc mapped_buffer.cc
    shared_block.cc signal_pads.cc watchdog.cc)
else()
  paddle_lite_sources(no_cuda.cc)
endif()
