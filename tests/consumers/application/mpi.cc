// Linking paddle_lite::mpi adds the backend and its header, and does not start MPI.
#include <paddle_lite/mpi.h>
#include <paddle_lite/paddle_lite.h>

#include <algorithm>

#include "require.h"

namespace pl = paddle_lite;

int main() {
  const auto backends = pl::AvailableBackends();
  Require(std::ranges::count(backends, pl::CollectiveBackend::kMpi) == 1, "MPI is available");
  pl::ProcessGroup::FromEnvironment().Barrier();
  try {
    pl::GroupFromMpi(MPI_COMM_WORLD);
  } catch (const pl::Error& error) {
    Require(error.code() == pl::ErrorCode::kUnavailable, "the error is that MPI has not started");
    return 0;
  }
  Require(false, "a group on one machine leaves MPI alone");
}
