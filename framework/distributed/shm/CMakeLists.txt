paddle_lite_sources(
  host_source.cc one_machine_group.cc shared_memory_channel.cc shared_memory_transport.cc)
