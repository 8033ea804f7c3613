// Part of paddle_lite::mpi, and not of the core.
#pragma once

#include <mpi.h>

#include <chrono>

#include "framework/distributed/multi_node/network_engine.h"

namespace paddle_lite::distributed {

// Works on a duplicate of `communicator`. Collective.
NetworkEngine MakeMpiEngine(MPI_Comm communicator, std::chrono::milliseconds timeout);

// The same for MPI_COMM_WORLD. If MPI is not initialised, it does that, and finalises MPI at exit.
NetworkEngine MakeMpiWorldEngine(std::chrono::milliseconds timeout);

}  // namespace paddle_lite::distributed
