# tools/cmake/Mpi.cmake builds mpi_engine.cc and mpi_group.cc.
paddle_lite_sources(
  all_to_all.cc multi_node_group.cc network_channel.cc network_engine.cc network_transport.cc
  pair_group.cc)
