// Groups, limits, threads and recordings under each launcher's variables.
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <thread>

#include "platform/base/text.h"
#include "platform/os/machine.h"
#include "platform/os/parallel.h"
#include "tests/support/ranks.h"

namespace {

struct Cores {
  int first;
  int count;
};
// If set, this process seems to have these cores, and every other has cores 0 to 15.
std::optional<Cores> pretended_cores;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int sched_getaffinity(pid_t process, std::size_t bytes, cpu_set_t* mask) noexcept {
  std::memset(mask, 0, bytes);
  if (!pretended_cores) return syscall(SYS_sched_getaffinity, process, bytes, mask) < 0 ? -1 : 0;
  const Cores cores = process == 0 ? *pretended_cores : Cores{0, 16};
  for (int core = cores.first; core < cores.first + cores.count; ++core) CPU_SET(core, mask);
  return 0;
}

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;

class Launchers : public testing::Test {
 protected:
  void SetUp() override { SKIP_ON_SIMULATOR(); }
};

// Sets "A=1 B=2" for its scope.
class ScopedVariables {
 public:
  explicit ScopedVariables(std::string_view text) {
    for (const std::string_view entry : Split(text, ' ')) {
      const std::vector<std::string_view> sides = Split(entry, '=');
      setenv(names_.emplace_back(sides[0]).c_str(), std::string(sides[1]).c_str(), 1);
    }
  }
  ~ScopedVariables() {
    for (const std::string& name : names_) unsetenv(name.c_str());
  }

 private:
  std::vector<std::string> names_;
};

// Removes the harness's variables, and returns the id of its job.
std::string LeaveTheHarness() {
  const char* id = std::getenv("TORCHELASTIC_RUN_ID");
  const std::string job = id == nullptr ? "" : id;
  for (const char* name :
       {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"}) {
    unsetenv(name);
  }
  return job;
}

// For each launcher, the variables of rank `r` of `n` on one machine.
std::vector<std::string> EveryLauncher(int r, int n, const std::string& job) {
  // Slurm starts one daemon of MPI on each machine, and the ranks inherit its variables.
  const std::string daemon = " SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_TASKS_PER_NODE=1";
  const std::string slurm = StrCat("SLURM_PROCID=", r, " SLURM_STEP_NUM_TASKS=", n,
                                   " SLURM_STEP_TASKS_PER_NODE=", n, " SLURM_JOB_ID=", job);
  const std::string torch = StrCat("RANK=", r, " WORLD_SIZE=", n, " MASTER_PORT=", job);
  const std::string pmi = StrCat("PMI_RANK=", r, " PMI_SIZE=", n);
  const auto family = [&](const char* prefix) {
    return StrCat(prefix, "RANK=", r, " ", prefix, "SIZE=", n, " ", prefix, "LOCAL_SIZE=", n);
  };
  return {StrCat(torch, " LOCAL_SIZE=", n), torch + " MASTER_ADDR=localhost",
          // Each of Slurm's tasks, one to a machine, has started a job of its own.
          StrCat(torch, " MASTER_ADDR=127.0.0.1 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=", n,
                 " SLURM_STEP_TASKS_PER_NODE=1"),
          torch + " " + slurm,
          StrCat("PADDLE_GLOBAL_RANK=", r, " PADDLE_GLOBAL_SIZE=", n, " PADDLE_LOCAL_SIZE=", n),
          family("HOROVOD_") + " HOROVOD_GLOO_RENDEZVOUS_PORT=" + job,
          StrCat(family("OMPI_COMM_WORLD_"), " WORLD_SIZE=", n, " PMIX_NAMESPACE=", job, daemon),
          family("MV2_COMM_WORLD_"), StrCat(pmi, " MPI_LOCALNRANKS=", n, daemon),
          family("JSM_NAMESPACE_"),
          StrCat("FLUX_TASK_RANK=", r, " FLUX_JOB_SIZE=", n, " FLUX_JOB_NNODES=1"),
          slurm + " " + pmi, family("PMI_")};
}

std::size_t UsableMemory() { return memory::GetStats(kCpu).limit; }

TEST_F(Launchers, EachGivesTheGroupAndTheRecordingTheSameRank) {
  OnProcesses(Exactly(2), [](int rank) {
    for (const std::string& text : EveryLauncher(rank, 2, LeaveTheHarness())) {
      SCOPED_TRACE(text);
      const ScopedVariables variables(text);
      const TempFolder folder;
      const ProcessGroup group = ProcessGroup::FromEnvironment({.timeout = 60s});
      SetFlag("memory_trace_file", folder.path() + "/job.trace");
      const Tensor tensor = Full({}, rank + 1, DType::kInt32, kCpu);
      SetFlag("memory_trace_file", "");
      group.AllReduce(tensor);
      EXPECT_EQ(group.rank(), rank);
      EXPECT_EQ(tensor.item<int>(), 3);
      EXPECT_TRUE(std::filesystem::exists(StrCat(folder.path(), "/job.rank", rank, ".trace")));
    }
  });
}

TEST_F(Launchers, TwoJobsOfDeepSpeedOnItsDefaultPortNeverMeet) {
  // Each rank of this test is a launcher.
  OnRanks(Exactly(2), [](const ProcessGroup& launchers) {
    const std::string port = LeaveTheHarness();
    const auto start = [&](int rank) {
      const pid_t child = fork();
      if (child != 0) return child;
      const ScopedVariables variables(
          StrCat("RANK=", rank, " WORLD_SIZE=2 LOCAL_SIZE=2 CROSS_RANK=0 MASTER_PORT=", port));
      const Tensor tensor = Full({}, 1 + launchers.rank(), DType::kInt32, kCpu);
      EXPECT_NO_THROW(ProcessGroup::FromEnvironment({.timeout = 20s}).AllReduce(tensor));
      _exit(tensor.item<int>());
    };
    // The first job's rank 0 and the second's rank 1 start well before the other two.
    const pid_t early = start(launchers.rank());
    launchers.Barrier();
    std::this_thread::sleep_for(100ms);
    for (const pid_t child : {start(1 - launchers.rank()), early}) {
      int status = 0;
      ASSERT_EQ(waitpid(child, &status, 0), child);
      EXPECT_EQ(WEXITSTATUS(status), 2 * (1 + launchers.rank()));
    }
  });
}

TEST_F(Launchers, EachDividesThePinnedLimit) {
  // The machine is read once, so each rank of this test tries one launcher.
  OnProcesses(Exactly(static_cast<int>(EveryLauncher(0, 8, "").size())), [](int index) {
    const std::string text = EveryLauncher(3, 8, LeaveTheHarness())[index];
    const ScopedVariables variables(text);
    EXPECT_EQ(memory::GetStats(kPinned).limit, UsableMemory() / 2 / 8) << text;
  });
}

TEST_F(Launchers, AnySignOfOtherRanksRulesOutAGroupOfOne) {
  InFreshProcess([] {
    const auto refused = [](std::string_view text, ErrorCode code, std::string_view words) {
      const ScopedVariables variables(text);
      return Throws(code, {words}, [] { ProcessGroup::FromEnvironment(); }) << " with " << text;
    };
    for (const char* sign : {"WORLD_SIZE=2", "LOCAL_RANK=1", "LOCAL_WORLD_SIZE=2", "LOCAL_SIZE=8",
                             "OMPI_COMM_WORLD_SIZE=2", "PMI_SIZE=2", "MPI_LOCALNRANKS=2"}) {
      EXPECT_TRUE(refused(sign, ErrorCode::kInvalidArgument, sign));
    }
    EXPECT_TRUE(
        refused("WORLD_SIZE=2 LOCAL_RANK=0", ErrorCode::kInvalidArgument, "RANK is not set"));
    // The only task of a launcher may start ranks of its own.
    for (const char* outer : {"PMI_RANK=0 PMI_SIZE=1 MPI_LOCALNRANKS=1",
                              "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_JOB_ID=7"}) {
      EXPECT_TRUE(refused(StrCat(outer, " WORLD_SIZE=2 LOCAL_RANK=1"), ErrorCode::kInvalidArgument,
                          "RANK is not set"));
    }
    EXPECT_TRUE(refused("RANK=0 WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4",
                        ErrorCode::kInvalidArgument, "OMPI_COMM_WORLD_SIZE=4"));
    for (const char* text :
         {"PMIX_RANK=0", "PALS_RANKID=0 PALS_LOCAL_SIZE=2", "PMI_ID=0 MPI_LOCALNRANKS=2",
          "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2 FLUX_JOB_NNODES=2"}) {
      EXPECT_TRUE(refused(text, ErrorCode::kUnavailable, "paddle_lite::mpi"));
    }
  });
}

TEST_F(Launchers, AProcessThatIsAloneStaysAGroupOfOne) {
  InFreshProcess([] {
    for (const char* text :
         {"LOCAL_RANK=-1", "WORLD_SIZE=1 LOCAL_RANK=0", "RANK=0 WORLD_SIZE=1",
          "SLURM_PROCID=0 SLURM_NTASKS=8", "PMIX_RANK=0 OMPI_MCA_ess=singleton",
          "RANK=0 WORLD_SIZE=1 LOCAL_WORLD_SIZE=1 SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=8"}) {
      const ScopedVariables variables(text);
      EXPECT_EQ(ProcessGroup::FromEnvironment().size(), 1) << text;
    }
  });
}

// No variable counts the machine's ranks, so only the group can tell.
ProcessGroup JoinUncounted(int rank, int size, const std::string& job) {
  const ScopedVariables variables(
      StrCat("RANK=", rank, " WORLD_SIZE=", size, " MASTER_PORT=", job));
  return ProcessGroup::FromEnvironment({.timeout = 60s});
}

TEST_F(Launchers, AGroupDividesThePinnedLimitThatTheApplicationHasNotSet) {
  OnProcesses(Exactly(4), [](int rank) {
    const std::string job = LeaveTheHarness();
    constexpr std::size_t kFractionBytes = 64 * kMiB;
    SetFlag("pinned_memory_backend", "pageable");
    SetFlag("fraction_of_cuda_pinned_memory_to_use",
            StrCat((kFractionBytes + 0.5) / static_cast<double>(UsableMemory())));
    // Rank 0 has no pinned pool yet.
    if (rank == 1) {
      EXPECT_EQ(memory::GetStats(kPinned).limit, kFractionBytes);
    }
    if (rank == 2) memory::SetLimit(kPinned, 40 * kMiB);
    std::optional<Tensor> held;
    if (rank == 3) held = Empty({24 * kMiB}, DType::kUInt8, kPinned);

    const ProcessGroup world = JoinUncounted(rank, 4, job);
    if (rank < 2) world.Subgroup({0, 1});  // A smaller group changes nothing.
    const memory::Stats stats = memory::GetStats(kPinned);
    const std::array expected = {kFractionBytes / 4, kFractionBytes / 4, 40 * kMiB, stats.reserved};
    EXPECT_EQ(stats.limit, expected[rank]);
    world.Barrier();
  });
}

bool QuotaBinds() { return ReadMachine("").cgroup_cores < 32; }

TEST_F(Launchers, BoundRanksKeepTheirCoresAndOthersDivideThem) {
  if (QuotaBinds()) GTEST_SKIP() << "the cgroup's quota is less than the pretended cores";
  // Each rank of this test tries one binding of 4 ranks on 16 cores: own cores, a socket, or none.
  OnProcesses(Exactly(3), [](int index) {
    LeaveTheHarness();
    const ScopedVariables variables("RANK=0 WORLD_SIZE=4 LOCAL_WORLD_SIZE=4");
    pretended_cores = Cores{0, 4 << index};
    EXPECT_EQ(ThreadCount(), 4);
  });
}

TEST_F(Launchers, AGroupFindsEachRanksShareOfTheCores) {
  if (QuotaBinds()) GTEST_SKIP() << "the cgroup's quota is less than the pretended cores";
  OnProcesses(Exactly(3), [](int rank) {
    pretended_cores = rank == 0 ? Cores{0, 10} : Cores{10, 6};
    const ProcessGroup world = JoinUncounted(rank, 3, LeaveTheHarness());
    EXPECT_EQ(ThreadCount(), rank == 0 ? 10 : 3);
  });
}

}  // namespace
}  // namespace paddle_lite::test
