paddle_lite_public_headers(process_group.h symmetric_memory.h)
paddle_lite_sources(
  announcement.cc collectives.cc details.cc host_source.cc mesh.cc process_group.cc
  shared_memory_transport.cc shared_segment.cc star.cc symmetric_memory.cc)
paddle_lite_sources(device_transport.cc peer_buffers.cc)
paddle_lite_sources(collective_scope.cc stream_order.cc)

add_subdirectory(ipc)
add_subdirectory(wide)
add_subdirectory(fused)
