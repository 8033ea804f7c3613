// Groups from the application's own MPI, as <paddle_lite/mpi.h> offers them.
#pragma once

#include <mpi.h>

#include "process_group.h"

namespace paddle_lite {

// The ranks of `communicator`, in its order. All of them call this. The group works on a duplicate,
// so the application may free its own. After MPI_Finalize it can still be dropped.
PADDLE_LITE_API ProcessGroup GroupFromMpi(MPI_Comm communicator, const GroupOptions& options = {});

}  // namespace paddle_lite
