// What ends a wait for other ranks, and what must not.
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <future>

#include "framework/distributed/local/bootstrap_sockets.h"
#include "framework/distributed/local/interrupt.h"
#include "framework/distributed/local/local_ranks.h"
#include "tests/framework/distributed/suspension.h"
#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

using namespace std::chrono_literals;
using enum ErrorCode;

class Waiting : public testing::Test {
 protected:
  void SetUp() override { SKIP_ON_SIMULATOR(); }
};

TEST_F(Waiting, ASuspendedJobGoesOnInCollectivesAndWhileGroupsForm) {
  OnRanks(Exactly(2), [](const ProcessGroup& world) {
    const GroupOptions hasty = {.timeout = kShortTimeout};
    const ProcessGroup formed = world.Subgroup({0, 1}, hasty);
    const ProcessGroup first_parent = world.Subgroup({0, 1});
    const ProcessGroup second_parent = world.Subgroup({0, 1});
    const std::vector<std::function<void()>> calls = {[&] { formed.Barrier(); },
                                                      [&] {
                                                        first_parent.Subgroup({0, 1}, hasty);
                                                      },
                                                      [&] {
                                                        second_parent.Subgroup({1, 0}, hasty);
                                                      }};
    world.Barrier();
    // Rank 0 is suspended in the calls, and rank 1 just before them.
    if (world.rank() == 1) Suspend();
    std::vector<std::future<void>> waits;
    waits.reserve(calls.size());
    for (const auto& call : calls) waits.push_back(std::async(std::launch::async, call));
    if (world.rank() == 0) Suspend();
    for (std::future<void>& wait : waits) EXPECT_NO_THROW(wait.get());
  });
}

TEST(WaitingOnDevices, ASuspendedJobGoesOn) {
  SKIP_WITHOUT(kGpu0);
  OnRanks(Exactly(2), [](const ProcessGroup& world) {
    const Place place = PlaceOfRank(kGpu0.kind(), world);
    const Tensor own = SymmetricEmpty({1}, DType::kFloat32, place, world);
    const SymmetricMemory peers = Rendezvous(own, world);
    world.Barrier();
    if (world.rank() == 0) peers.WaitSignal(1, {.timeout = kShortTimeout});
    Suspend();
    if (world.rank() == 1) peers.PutSignal(0);
    EXPECT_NO_THROW(ContextStream(place).Wait());
    world.Barrier();
  });
}

TEST_F(Waiting, AnInterruptEndsEachWaitWhileRanksConnect) {
  static std::atomic<bool> interrupted = false;
  distributed::interrupt_check = [] { return interrupted.load(); };
  const TempFolder key;
  const auto connect_as = [&](int rank) {
    return Throws(kUnavailable, {"was interrupted"}, [&] {
      const distributed::LocalRanks local(key.path(), rank, {0, 1}, 20s);
    });
  };
  // Rank 1 has connected, but has not said who it is.
  auto first = std::async(std::launch::async, connect_as, 0);
  const std::string address = distributed::BootstrapSockets::AddressOf(key.path());
  sockaddr_un name = {.sun_family = AF_UNIX};
  address.copy(name.sun_path + 1, address.size());
  const Descriptor silent(socket(AF_UNIX, SOCK_SEQPACKET, 0));
  while (connect(silent.get(), reinterpret_cast<sockaddr*>(&name),
                 offsetof(sockaddr_un, sun_path) + 1 + address.size()) != 0) {
    std::this_thread::sleep_for(1ms);
  }
  std::this_thread::sleep_for(100ms);
  interrupted = true;
  EXPECT_TRUE(first.get());
  // The other rank has not started.
  EXPECT_TRUE(connect_as(0));
  EXPECT_TRUE(connect_as(1));
  distributed::interrupt_check = nullptr;
}

// Sends `count` files that are not received while the returned socket is open.
Descriptor LeaveFilesOnTheirWay(int count) {
  std::array<int, 2> ends = {};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
  const Descriptor sender(ends[0]);
  std::array<int, 100> files = {};
  files.fill(STDERR_FILENO);
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(files))> control = {};
  const msghdr header = {.msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&header);
  rights->cmsg_len = CMSG_LEN(sizeof(files));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), files.data(), sizeof(files));
  for (; count > 0; count -= static_cast<int>(files.size())) {
    EXPECT_EQ(sendmsg(sender.get(), &header, 0), 0);
  }
  return Descriptor(ends[1]);
}

// Each rank's file goes to every other, and those on their way count against `ulimit -n`.
TEST_F(Waiting, SixtyFourRanksMeetWithinTheUsualLimitOnFiles) {
  if (kSanitized) GTEST_SKIP() << "64 sanitized processes take too much time and memory";
  OnProcesses(Exactly(64), [](int rank) {
    const rlimit usual = {1024, 1024};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
    // The count is for each user, so take one that no other run of this test has.
    const uid_t user = 60000 + getppid() % 5000;
    if (geteuid() == 0 && setuid(user) != 0) GTEST_SKIP() << "root is exempt from the limit";
    // Ranks that keep up with rank 0 would stay within the limit, so use most of it up.
    const Descriptor unread = LeaveFilesOnTheirWay(rank == 0 ? 800 : 0);
    for (int round = 0; round < 2; ++round) {
      const Tensor one = Full({}, 1, DType::kInt32, kCpu);
      ProcessGroup::FromEnvironment({.timeout = 100s}).AllReduce(one);
      EXPECT_EQ(one.item<int>(), 64);
    }
  });
}

TEST_F(Waiting, SubgroupsWithDifferentListsAreNamed) {
  OnRanks(Exactly(3), [](const ProcessGroup& world) {
    const std::vector<int> list = world.rank() == 0 ? std::vector{0, 2} : std::vector{0, 1, 2};
    // Rank 1 waits with the same list as rank 2, and hears of it from the others.
    EXPECT_TRUE(Throws(kInvalidArgument, {"{0, 2}", "{0, 1, 2}"},
                       [&] { world.Subgroup(list, GroupOptions{.timeout = 20s}); }));
  });
}

TEST_F(Waiting, OverlappingSubgroupsInOneOrderAreNoMismatch) {
  OnRanks(Exactly(3), [](const ProcessGroup& world) {
    for (int round = 0; round < 10; ++round) {
      if (world.rank() != 0) {
        EXPECT_EQ(world.Subgroup({2, 1}).size(), 2);
      }
      if (world.rank() != 1) {
        EXPECT_EQ(world.Subgroup({0, 2}).size(), 2);
      }
      EXPECT_EQ(world.Subgroup({0, 1, 2}).size(), 3);
    }
  });
}

}  // namespace
}  // namespace paddle_lite::test
