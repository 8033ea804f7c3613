# tools/cmake/Mpi.cmake builds mpi_engine.cc and mpi_group.cc.
paddle_lite_sources(multi_node_group.cc network_engine.cc network_transport.cc)
