paddle_lite_sources(host_source.cc local_group.cc shared_memory_transport.cc)
