paddle_lite_public_headers(fused_matmul.h process_group.h symmetric_memory.h)
paddle_lite_sources(collectives.cc process_group.cc symmetric_memory.cc)
paddle_lite_sources(
  calls/collective_request.cc calls/even_collective.cc calls/flat_tensors.cc calls/messages.cc
  calls/multicast_rules.cc calls/part_shapes.cc calls/parts.cc calls/run_request.cc
  calls/uneven_collective.cc)
paddle_lite_sources(
  fused/all_gather_matmul.cc fused/arguments.cc fused/matmul_reduce_scatter.cc
  fused/workspace.cc)
paddle_lite_sources(
  group/allocations_by_id.cc group/announcement.cc group/background_work.cc group/call_details.cc
  group/device_transport_chooser.cc group/exchange_bytes.cc group/group.cc group/part_sizes.cc
  group/peer_buffers.cc group/refusal.cc group/run_collective.cc group/stream_order.cc)
paddle_lite_sources(
  local/bootstrap_sockets.cc local/group_health.cc local/local_ranks.cc local/share_memory.cc
  local/shared_segment.cc local/socket_message.cc local/subgroup_waits.cc local/waiting.cc)

# The backends.
add_subdirectory(cuda_ipc)
add_subdirectory(multi_node)
add_subdirectory(nccl)
add_subdirectory(shm)
