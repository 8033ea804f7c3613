// How ranks find each other.
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "framework/distributed/local/bootstrap_sockets.h"
#include "framework/distributed/local/local_ranks.h"
#include "platform/base/text.h"
#include "platform/os/launcher.h"
#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;
using Variables = std::vector<std::pair<const char*, std::string>>;

class Groups : public testing::Test {
 protected:
  void SetUp() override { SKIP_ON_SIMULATOR(); }
};

// Replaces the harness's variables, and returns the id of its job.
std::string Become(const Variables& variables) {
  const char* id = std::getenv("TORCHELASTIC_RUN_ID");
  static const std::string job = id == nullptr ? "" : id;
  for (const char* name :
       {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID", "OMPI_COMM_WORLD_RANK"})
    unsetenv(name);
  for (const auto& [name, value] : variables) setenv(name, value.c_str(), 1);
  return job;
}

int Sum(const ProcessGroup& group, int value) {
  const Tensor tensor = Full({}, value, DType::kInt32, kCpu);
  group.AllReduce(tensor);
  return tensor.item<int>();
}

bool IsListening(const std::string& address) {
  std::string sockets;
  std::getline(std::ifstream("/proc/net/unix"), sockets, '\0');
  return sockets.find(address) != std::string::npos;
}

TEST_F(Groups, AloneAProcessIsOneRank) {
  InFreshProcess([] {
    Become({{"SLURM_PROCID", "0"}});  // As in a batch script, outside srun.
    const ProcessGroup group = ProcessGroup::FromEnvironment();
    EXPECT_EQ(group.size(), 1);
    EXPECT_EQ(group.backend(kCpu), CollectiveBackend::kSymmetric);
    EXPECT_EQ(Sum(group, 5), 5);
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"rules out 1"}, [&] {
      group.Subgroup({0, 1});
    }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"not among"}, [&] { group.Subgroup({}); }));
  });
}

TEST_F(Groups, EachLaunchersVariablesAreUnderstood) {
  OnProcesses(Exactly(2), [](int rank) {
    const std::string job = Become({});
    const std::string me = StrCat(rank);
    for (const Variables& variables :
         {Variables{{"RANK", me}, {"WORLD_SIZE", "2"}, {"MASTER_PORT", job}},
          {{"OMPI_COMM_WORLD_RANK", me},
           {"OMPI_COMM_WORLD_SIZE", "2"},
           {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"},
           {"PMIX_NAMESPACE", job}},
          {{"SLURM_PROCID", me},
           {"SLURM_STEP_NUM_TASKS", "2"},
           {"SLURM_STEP_TASKS_PER_NODE", "2"},
           {"SLURM_JOB_ID", job}}}) {
      Become(variables);
      const ProcessGroup group = ProcessGroup::FromEnvironment({.timeout = 60s});
      EXPECT_EQ(group.local_rank(), rank);
      EXPECT_EQ(Sum(group, rank + 1), 3);
    }
  });
}

TEST_F(Groups, BadVariablesAreNamed) {
  InFreshProcess([] {
    const auto refused = [](const Variables& variables, std::string_view words) {
      Become(variables);
      return Throws(ErrorCode::kInvalidArgument, {words}, [] { ProcessGroup::FromEnvironment(); });
    };
    EXPECT_TRUE(refused({{"RANK", "0"}}, "WORLD_SIZE must be"));
    EXPECT_TRUE(refused({{"RANK", "2"}, {"WORLD_SIZE", "2"}}, "RANK must be a number from 0 to 1"));
    EXPECT_TRUE(refused({{"RANK", "0"}, {"WORLD_SIZE", "2"}}, "MASTER_PORT"));
  });
}

TEST_F(Groups, TwoJobsNeverMeet) {
  OnProcesses(Exactly(4), [](int rank) {
    Become({{"RANK", StrCat(rank % 2)},
            {"WORLD_SIZE", "2"},
            {"TORCHELASTIC_RUN_ID", Become({})},
            {"MASTER_PORT", StrCat(rank / 2)}});
    EXPECT_EQ(Sum(ProcessGroup::FromEnvironment({.timeout = 60s}), 1 << rank), rank < 2 ? 3 : 12);
  });
}

TEST_F(Groups, ARankThatNeverComesIsNamed) {
  OnProcesses(Exactly(3), [](int rank) {
    ProcessGroup::FromEnvironment({.timeout = 60s}).Barrier();
    if (rank == 2) return;
    EXPECT_TRUE(Throws(ErrorCode::kExecutionTimeout, {"2 did not join"},
                       [] { ProcessGroup::FromEnvironment({.timeout = 500ms}); }));
  });
}

TEST_F(Groups, AnotherUsersProcessCannotJoin) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to become another user";
  OnProcesses(Exactly(2), [](int rank) {
    const std::string address = distributed::BootstrapSockets::AddressOf(ReadLaunch().job + " 0");
    if (rank == 1) {
      while (!IsListening(address)) std::this_thread::sleep_for(1ms);
      ASSERT_EQ(seteuid(65534), 0);
      const Descriptor connection(socket(AF_UNIX, SOCK_SEQPACKET, 0));
      sockaddr_un name = {.sun_family = AF_UNIX};
      address.copy(name.sun_path + 1, address.size());
      EXPECT_EQ(connect(connection.get(), reinterpret_cast<sockaddr*>(&name),
                        offsetof(sockaddr_un, sun_path) + 1 + address.size()),
                0);
      ASSERT_EQ(seteuid(0), 0);
      send(connection.get(), "1/2", 3, MSG_NOSIGNAL);
      char answer = 0;
      ASSERT_LE(recv(connection.get(), &answer, 1, 0), 0);
    }
    EXPECT_EQ(Sum(ProcessGroup::FromEnvironment({.timeout = 60s}), 1), 2);
  });
}

TEST_F(Groups, KillingEveryRankLeavesNothingAndARestartWorks) {
  OnProcesses(Exactly(2), [](int rank) {
    const std::string address = distributed::BootstrapSockets::AddressOf(ReadLaunch().job + " 0");
    const auto run_and_kill = [](const std::function<void()>& job,
                                 const std::function<bool()>& ready) {
      const pid_t child = fork();
      if (child == 0) {
        job();
        kill(getpid(), SIGKILL);
      }
      while (ready && !ready()) std::this_thread::sleep_for(1ms);
      if (ready) kill(child, SIGKILL);
      int status = 0;
      EXPECT_TRUE(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGKILL);
    };
    distributed::LocalRanks parents(ReadLaunch().job + " parents", rank, {0, 1}, 60s);
    const auto meet = [&] { parents.Exchange(""); };
    // During set-up, and then after it, each time as the same job.
    if (rank == 0)
      run_and_kill([] { ProcessGroup::FromEnvironment(); }, [&] { return IsListening(address); });
    meet();
    run_and_kill(
        [] {
          const ProcessGroup group = ProcessGroup::FromEnvironment({.timeout = 60s});
          const SymmetricMemory peers =
              Rendezvous(SymmetricEmpty({1 << 20}, DType::kUInt8, kCpu, group), group);
          kill(getpid(), SIGKILL);
        },
        nullptr);
    meet();
    EXPECT_FALSE(IsListening(address));
    meet();
    EXPECT_EQ(Sum(ProcessGroup::FromEnvironment({.timeout = 60s}), 1), 2);
  });
}

}  // namespace
}  // namespace paddle_lite::test
