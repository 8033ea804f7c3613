// Groups over an engine, MPI's or the application's, that reaches other machines. paddle_lite::mpi
// is a library of its own, so what it calls is exported. Applications do not see this header.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "framework/distributed/process_group.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

// Equal in two processes only if a LocalRanks can join them.
PADDLE_LITE_API std::string IdentifyMachine();

struct NetworkEngine {
  CollectiveBackend backend = CollectiveBackend::kCallbacks;
  GroupCallbacks calls;
  // In place of calls.subgroup, and as optional. If it can, it calls `watch` now and then while it
  // waits, which may throw.
  std::function<NetworkEngine(const std::vector<int>& ranks, std::chrono::milliseconds timeout,
                              FunctionRef<void()> watch)>
      subgroup;
  std::string machine = IdentifyMachine();
};

// Throws unless the callbacks make sense.
NetworkEngine MakeEngine(GroupCallbacks callbacks);

// Collective. `options` are resolved.
std::shared_ptr<Group> MakeMultiNodeGroup(NetworkEngine engine, const GroupOptions& options);

// The same for an application's `options`, which are checked before `make` runs.
PADDLE_LITE_API ProcessGroup
MakeProcessGroup(const std::function<NetworkEngine(std::chrono::milliseconds timeout)>& make,
                 const GroupOptions& options);

// Says how MakeMpiWorld gets its engine.
using MakeWorldEngine = NetworkEngine (*)(std::chrono::milliseconds timeout);
PADDLE_LITE_API void RegisterMpi(MakeWorldEngine make);

// Throws unless MPI_COMM_WORLD, with this rank and size, can be the launcher's job. An MPI that
// does not know its launcher makes a world of each process.
PADDLE_LITE_API void CheckMpiWorld(int rank, int size);

// Call it before MPI_Finalize, which waits for every rank, so that none waits for this one instead.
// If the process is `exiting`, that goes for groups that do not use MPI too. It first waits for
// the BackgroundWork, which may need MPI.
PADDLE_LITE_API void AnnounceMpiFinalize(bool exiting);

}  // namespace paddle_lite::distributed
