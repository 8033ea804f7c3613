#include "platform/os/machine.h"

#include <cstdlib>

#include "memory/pool/limit.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

constexpr const char* kV2Mount = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

class FakeMachine : public testing::Test {
 protected:
  FakeMachine() { root_.Write("proc/meminfo", "MemTotal:       67108864 kB\nMemFree: 1 kB\n"); }
  MachineResources Read() const { return ReadMachine(root_.path()); }

  TempFolder root_;
};

TEST_F(FakeMachine, WithoutACgroupAllMemoryIsUsable) {
  EXPECT_EQ(Read().usable_memory(), 64 * kGiB);
  EXPECT_EQ(DescribeUsableMemory(Read()), "this machine's 64 GiB");
}

TEST_F(FakeMachine, HalfOfAOneGibCgroupIsPinnable) {
  root_.Write("proc/self/cgroup", "0::/pods/a:b\n");
  root_.Write("proc/self/mountinfo", kV2Mount);
  root_.Write("sys/fs/cgroup/pods/a:b/memory.max", "max\n");
  root_.Write("sys/fs/cgroup/pods/memory.max", "1073741824\n");
  root_.Write("sys/fs/cgroup/pods/a:b/cpu.max", "50000 100000\n");
  const memory::Limit limit = memory::LimitFromFlags(kPinned, Read());
  EXPECT_EQ(limit.bytes, 512 * kMiB);
  EXPECT_EQ(limit.origin, "--fraction_of_cuda_pinned_memory_to_use=0.5 of this container's 1 GiB");
  EXPECT_EQ(Read().cores, 1);
}

TEST_F(FakeMachine, TheLevelAtWhichACgroupIsThrottledBoundsUsableMemory) {
  root_.Write("proc/self/cgroup", "0::/user/job\n");
  root_.Write("proc/self/mountinfo", kV2Mount);
  root_.Write("sys/fs/cgroup/user/job/memory.max", "4294967296\n");
  root_.Write("sys/fs/cgroup/user/job/memory.high", "max\n");
  EXPECT_EQ(Read().usable_memory(), 4 * kGiB);
  root_.Write("sys/fs/cgroup/user/memory.high", "1073741824\n");
  EXPECT_EQ(Read().usable_memory(), kGiB);
}

TEST_F(FakeMachine, WhatIsAvailableCountsACgroupsPageCacheAsFree) {
  root_.Write("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable:   4 kB\n");
  EXPECT_EQ(ReadAvailableMemory(root_.path()), 4096);
  root_.Write("proc/self/cgroup", "0::/job\n");
  root_.Write("proc/self/mountinfo", kV2Mount);
  root_.Write("sys/fs/cgroup/job/memory.max", "1000\n");
  root_.Write("sys/fs/cgroup/job/memory.current", "900\n");
  root_.Write("sys/fs/cgroup/job/memory.stat", "anon 600\ninactive_file 200\nactive_file 50\n");
  EXPECT_EQ(ReadAvailableMemory(root_.path()), 350);
  root_.Write("sys/fs/cgroup/job/memory.usage_in_bytes", "800\n");
  root_.Write("sys/fs/cgroup/job/memory.stat", "active_file 1\ntotal_active_file 70\n");
  EXPECT_EQ(ReadAvailableMemory(root_.path()), 270);
}

TEST_F(FakeMachine, ReadsVersionOneAsAContainerMountsIt) {
  root_.Write("proc/self/cgroup", "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x/job\n");
  root_.Write("proc/self/mountinfo",
              "1 0 0:1 /docker/x /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
              "2 0 0:2 /docker/x /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n");
  root_.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root_.Write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "2147483648\n");
  root_.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root_.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(Read().usable_memory(), 2 * kGiB);
  EXPECT_GE(Read().cores, ThisMachine().cores);
  root_.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(Read().cores, 1);
}

TEST(MachineResources, EightRanksShareTheFraction) {
  InFreshProcess([] {
    const TempFolder root;
    root.Write("proc/meminfo", "MemTotal: 67108864 kB\n");
    for (const char* variable : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"}) {
      setenv(variable, "8", 1);
      EXPECT_EQ(8 * memory::LimitFromFlags(kPinned, ReadMachine(root.path())).bytes, 32 * kGiB);
      unsetenv(variable);
    }
    setenv("SLURM_STEP_TASKS_PER_NODE", "2(x3),8,1", 1);
    for (const auto& [node, ranks] : {std::pair{"2", 2}, {"3", 8}, {"4", 1}}) {
      setenv("SLURM_NODEID", node, 1);
      EXPECT_EQ(ReadMachine(root.path()).local_ranks, ranks);
    }
  });
}

}  // namespace
}  // namespace paddle_lite::test
