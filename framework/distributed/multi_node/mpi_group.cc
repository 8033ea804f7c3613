// What linking paddle_lite::mpi adds.
#include "framework/distributed/mpi.h"
#include "framework/distributed/multi_node/mpi_engine.h"

namespace paddle_lite {
namespace {

// It runs before the application's own initialisers, which may make a group.
[[gnu::constructor(101)]] void Register() {
  distributed::RegisterMpi(distributed::MakeMpiWorldEngine);
}

}  // namespace

ProcessGroup GroupFromMpi(MPI_Comm communicator, const GroupOptions& options) {
  return distributed::MakeProcessGroup(
      [&](std::chrono::milliseconds timeout) {
        return distributed::MakeMpiEngine(communicator, timeout);
      },
      options);
}

}  // namespace paddle_lite
