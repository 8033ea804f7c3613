// two_machines.sh runs these. A process starts MPI once, so each suite has a run of its own.
#include "paddle_lite/mpi.h"

#include <sys/wait.h>
#include <unistd.h>

#include "tests/framework/distributed/multi_node/long_tensors.h"

namespace paddle_lite::test {
namespace {

using enum ErrorCode;

TEST(MpiWorld, IsTwoMachinesOfTwoRanks) {
  OnRanks(Exactly(4), [](const ProcessGroup& world) {
    EXPECT_EQ(world.backend(kCpu), CollectiveBackend::kMpi);
    EXPECT_EQ(world.local_size(), 2);
    EXPECT_EQ(world.local_rank(), world.rank() % 2);
    const int first = world.rank() / 2 * 2;
    EXPECT_EQ(world.Subgroup({first, first + 1}).backend(kCpu), CollectiveBackend::kSymmetric);
    CheckLongTensors(world, kCpu, 1 << 20);
  });
}

void CheckBorrowing(int rank) {
  namespace pl = paddle_lite;
  MPI_Comm communicator = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &communicator);
#include "manual/machines_0.inc"
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_get_errhandler(communicator, &handler);
  EXPECT_EQ(handler, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_free(&communicator);
  EXPECT_EQ(group.rank(), 1 - rank / 2);
  const Tensor tensor = Full({3}, rank, DType::kInt64, kCpu);
  group.AllReduce(tensor);
  EXPECT_EQ(ToVector<int>(tensor), std::vector<int>(3, rank % 2 == 0 ? 2 : 4));
  EXPECT_TRUE(Throws(kInvalidArgument, {"MPI_COMM_NULL"}, [] { GroupFromMpi(MPI_COMM_NULL); }));
}

void CheckTimeouts(const ProcessGroup& world) {
  const GroupOptions hasty = {.timeout = std::chrono::milliseconds(1000)};
  const int rank = world.rank();
  world.Barrier();
  if (rank % 2 == 1) {
    const ProcessGroup pair = world.Subgroup({1, 3}, hasty);
    if (rank == 1) {
      EXPECT_TRUE(Throws(kExecutionTimeout, {"MPI_Iallgather"}, [&] { pair.Barrier(); }));
      EXPECT_TRUE(Throws(kExecutionTimeout, {"MPI_Iallgather"}, [&] { pair.Barrier(); }));
    }
  } else {
    const ProcessGroup pair = world.Subgroup({0, 2});
    if (rank == 0) {
      EXPECT_TRUE(Throws(kExecutionTimeout, {"for rank 1"}, [&] { pair.Subgroup({0, 1}, hasty); }));
    }
  }
  world.Barrier();
}

void CheckFork(std::optional<ProcessGroup>& world) {
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = Throws(kUnavailable, {"forked"}, [] { GroupFromMpi(MPI_COMM_WORLD); });
    world.reset();
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  world->Barrier();
}

TEST(ApplicationsMpi, IsBorrowedAndLeftAsItWas) {
  EXPECT_TRUE(Throws(kUnavailable, {"MPI_Init"}, [] { GroupFromMpi(MPI_COMM_WORLD); }));
  MPI_Init(nullptr, nullptr);
  std::optional<ProcessGroup> world = ProcessGroup::FromEnvironment();
  ASSERT_EQ(world->size(), 4);
  CheckBorrowing(world->rank());
  CheckTimeouts(*world);
  CheckFork(world);
  MPI_Finalize();
  EXPECT_TRUE(Throws(kUnavailable, {"finalised"}, [&] { world->Barrier(); }));
  EXPECT_TRUE(Throws(kUnavailable, {"finalised"}, [] { ProcessGroup::FromEnvironment(); }));
}

}  // namespace
}  // namespace paddle_lite::test
