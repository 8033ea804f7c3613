// Groups from callbacks, which a group in shared memory serves. Odd and even ranks pose as two
// machines.
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdlib>

#include "framework/distributed/group/group.h"
#include "framework/distributed/multi_node/network_engine.h"
#include "tests/framework/distributed/multi_node/long_tensors.h"
#include "tests/framework/training/states.h"

namespace paddle_lite::test {
namespace {

using distributed::NetworkEngine;
using enum ErrorCode;

// Each has those before it too.
enum class Extra { kNone, kSubgroup, kAll };

std::atomic<std::size_t> bytes_sent = 0;

GroupCallbacks CallbacksOver(const ProcessGroup& group, Extra extra) {
  const auto view = [](const void* data, std::size_t count, DType dtype) {
    return Wrap(const_cast<void*>(data), {static_cast<std::int64_t>(count)}, dtype, kCpu);
  };
  GroupCallbacks callbacks = {group.rank(), group.size()};
  callbacks.all_gather = [=](void* all, const void* mine, std::size_t bytes) {
    bytes_sent += bytes;
    group.AllGather(view(all, bytes * group.size(), DType::kUInt8),
                    view(mine, bytes, DType::kUInt8));
  };
  if (extra == Extra::kNone) return callbacks;
  callbacks.subgroup = [=](const std::vector<int>& ranks) {
    return CallbacksOver(group.Subgroup(ranks), extra);
  };
  if (extra == Extra::kSubgroup) return callbacks;
  callbacks.broadcast = [=](void* data, std::size_t bytes, int root) {
    if (root == group.rank()) bytes_sent += bytes;
    group.Broadcast(view(data, bytes, DType::kUInt8), root);
  };
  callbacks.send = [=](const void* data, std::size_t bytes, int to, int tag) {
    bytes_sent += bytes;
    group.Send(view(data, bytes, DType::kUInt8), to, {tag});
  };
  callbacks.recv = [=](void* data, std::size_t bytes, int from, int tag) {
    group.Recv(view(data, bytes, DType::kUInt8), from, {tag});
  };
  callbacks.all_reduce_sum = [=](void* data, std::size_t count, DType dtype) {
    using enum DType;
    EXPECT_TRUE(dtype == kFloat32 || dtype == kFloat64 || dtype == kInt32 || dtype == kInt64);
    bytes_sent += count * SizeOf(dtype);
    group.AllReduce(view(data, count, dtype));
  };
  return callbacks;
}

NetworkEngine OnTwoMachines(GroupCallbacks callbacks) {
  NetworkEngine engine = distributed::MakeEngine(std::move(callbacks));
  engine.machine = engine.calls.rank % 2 == 0 ? "even" : "odd";
  return engine;
}

ProcessGroup WideGroup(const GroupCallbacks& callbacks, const GroupOptions& options = {}) {
  return distributed::MakeProcessGroup([&](auto) { return OnTwoMachines(callbacks); }, options);
}

// The engine calls itself MPI, so that FromEnvironment, which the suite calls, can be made to use
// it. Its subgroups' engines say the same.
NetworkEngine PoseAsMpi(NetworkEngine engine) {
  engine.backend = CollectiveBackend::kMpi;
  if (engine.subgroup) {
    engine.subgroup = [inner = engine.subgroup](const auto& ranks, auto timeout, auto watch) {
      return PoseAsMpi(inner(ranks, timeout, watch));
    };
  }
  return engine;
}

constexpr const char* kVariable = "PADDLE_LITE_TEST_CALLBACKS";

NetworkEngine MakeWorld(std::chrono::milliseconds timeout) {
  const std::string_view name = std::getenv(kVariable);
  const Extra extra = name == "all"    ? Extra::kAll
                      : name == "none" ? Extra::kNone
                                       : Extra::kSubgroup;
  const ProcessGroup base = ProcessGroup::FromEnvironment({timeout, CollectiveBackend::kSymmetric});
  return PoseAsMpi(OnTwoMachines(CallbacksOver(base, extra)));
}

[[gnu::constructor]] void RegisterIfAsked() {
  if (std::getenv(kVariable) != nullptr) distributed::RegisterMpi(MakeWorld);
}

float SumOfOnes(const ProcessGroup& group, std::int64_t count = 1) {
  const Tensor ones = Full({count}, 1, DType::kFloat32, kCpu);
  group.AllReduce(ones);
  return ones.Slice(count - 1, count).item<float>();
}

TEST(Callbacks, OneMachineUsesSharedMemoryUnlessForced) {
  OnRanks(Exactly(2), [](const ProcessGroup& base) {
    for (const bool forced : {false, true}) {
      const auto backend = forced ? CollectiveBackend::kCallbacks : CollectiveBackend::kSymmetric;
      const ProcessGroup group =
          ProcessGroup::FromCallbacks(CallbacksOver(base, Extra::kNone),
                                      {.backend = forced ? backend : CollectiveBackend::kAuto});
      EXPECT_EQ(group.backend(kCpu), backend);
      EXPECT_EQ(group.local_size(), 2);
      bytes_sent = 0;
      EXPECT_EQ(SumOfOnes(group), 2);
      EXPECT_EQ(bytes_sent > 0, forced);
    }
  });
}

TEST(Callbacks, MessagesBetweenMachinesNeedSendAndRecv) {
  OnRanks(Exactly(3), [](const ProcessGroup& base) {
    const ProcessGroup group = WideGroup(CallbacksOver(base, Extra::kNone));
    const Tensor tensor = Full({1}, base.rank(), DType::kInt32, kCpu);
    EXPECT_TRUE(Throws(kUnimplemented, {"another machine", "GroupCallbacks::send"},
                       [&] { group.Send(tensor, base.rank() == 1 ? 0 : 1); }));
    EXPECT_TRUE(Throws(kUnimplemented, {"Name the sender"},
                       [&] { group.Recv(tensor, ProcessGroup::kAnyRank); }));
    if (base.rank() == 2) group.Send(tensor, 0);
    if (base.rank() == 0) group.Recv(tensor, 2);
    EXPECT_EQ(tensor.item<int>(), base.rank() == 1 ? 1 : 2);
    EXPECT_EQ(SumOfOnes(group), 3);

    GroupCallbacks half = CallbacksOver(base, Extra::kAll);
    half.recv = nullptr;
    EXPECT_TRUE(Throws(kInvalidArgument, {"only one of send and recv"}, [&] { WideGroup(half); }));
  });
}

TEST(Callbacks, BroadcastsAndPartsCrossTheNetworkOnce) {
  OnRanks(Exactly(4), [](const ProcessGroup& base) {
    const ProcessGroup group = WideGroup(CallbacksOver(base, Extra::kAll));
    constexpr std::int64_t kBytes = 5 << 20;  // More than a piece.
    const auto sent_in = [&](const std::function<void()>& call) {
      bytes_sent = 0;
      call();
      return std::lround(static_cast<double>(bytes_sent) / kBytes);
    };
    const Tensor part = Full({kBytes}, base.rank(), DType::kUInt8, kCpu);
    const Tensor all = Empty({4, kBytes}, DType::kUInt8, kCpu);
    EXPECT_EQ(sent_in([&] { group.Gather(all, part, 0); }), base.rank() % 2);
    for (int rank = 0; rank < 4 && base.rank() == 0; ++rank) {
      EXPECT_EQ(all.Slice(rank, rank + 1).Slice(kBytes - 1, kBytes, 1).item<int>(), rank);
    }
    // Rank 1 sends for rank 3.
    EXPECT_EQ(sent_in([&] { group.Broadcast(part, 3); }), base.rank() == 1 ? 1 : 0);
    EXPECT_EQ(part.Slice(kBytes - 1, kBytes).item<int>(), 3);
  });
}

TEST(Callbacks, ASaveCallsThemFromAnotherThreadOnlyIfTheyAllowIt) {
  OnRanks(Exactly(3), [](const ProcessGroup& base) {
    const SharedFolder folder(base);
    for (const bool thread_safe : {false, true}) {
      std::atomic<bool> used_another_thread = false;
      const std::function<GroupCallbacks(const GroupCallbacks&)> watched =
          [&](const GroupCallbacks& inner) {
            GroupCallbacks outer = inner;
            outer.thread_safe = thread_safe;
            outer.subgroup = [&, inner](const auto& ranks) {
              return watched(inner.subgroup(ranks));
            };
            outer.all_gather = [&, inner](void* all, const void* mine, std::size_t bytes) {
              if (gettid() != getpid()) used_another_thread = true;
              inner.all_gather(all, mine, bytes);
            };
            return outer;
          };
      const ProcessGroup group = WideGroup(watched(CallbacksOver(base, Extra::kSubgroup)));
      const PendingSave save = SaveState(
          folder.state(), {{"w", Counting({1}, base.rank()), {3}, {base.rank()}}}, {group});
      EXPECT_TRUE(thread_safe || save.IsDone());
      save.Wait();
      // The third rank's machine has another to send for it.
      EXPECT_EQ(used_another_thread, thread_safe && base.rank() < 2);
      EXPECT_EQ(Stored(folder.state(), "w"), (Ints{0, 1, 2}));
    }
  });
}

TEST(Callbacks, OnlyEachMachinesFirstRankSendsTheTensor) {
  OnRanks(Exactly(4), [](const ProcessGroup& base) {
    const ProcessGroup group = WideGroup(CallbacksOver(base, Extra::kAll));
    EXPECT_EQ(group.local_rank(), group.rank() / 2);
    EXPECT_EQ(group.local_size(), 2);
    bytes_sent = 0;
    EXPECT_EQ(SumOfOnes(group, 1000), 4);
    // Two ranks' announcements, the tensor, and a few bytes that say that no rank is lost.
    const std::size_t payload = 2 * sizeof(distributed::Announcement) + 4000;
    EXPECT_GE(bytes_sent, group.rank() < 2 ? payload : 0);
    EXPECT_LE(bytes_sent, group.rank() < 2 ? payload + 16 : 0);
  });
}

TEST(Callbacks, AllGatherAloneServesLongTensorsAndSubgroupsOnOneMachine) {
  OnRanks(Exactly(3), [](const ProcessGroup& base) {
    const ProcessGroup group = WideGroup(CallbacksOver(base, Extra::kNone));
    CheckLongTensors(group, kCpu, 1 << 20);
    EXPECT_TRUE(Throws(kUnimplemented, {"GroupCallbacks::subgroup"}, [&] {
      group.Subgroup({0, 1, 2});
    }));
    if (group.rank() == 1) return;
    const ProcessGroup even = group.Subgroup({2, 0});
    EXPECT_EQ(even.rank(), group.rank() == 2 ? 0 : 1);
    EXPECT_EQ(even.backend(kCpu), CollectiveBackend::kSymmetric);
    EXPECT_EQ(SumOfOnes(even), 2);
  });
}

TEST(Callbacks, OneThatThrowsClosesTheGroup) {
  GroupCallbacks callbacks;
  bool down = false;
  callbacks.all_gather = [&](void* all, const void* mine, std::size_t bytes) {
    if (std::exchange(down, false)) throw std::runtime_error("the link is down");
    std::memcpy(all, mine, bytes);
  };
  const ProcessGroup group =
      ProcessGroup::FromCallbacks(callbacks, {.backend = CollectiveBackend::kCallbacks});
  EXPECT_EQ(SumOfOnes(group), 1);
  down = true;
  EXPECT_TRUE(Throws(kExternal, {"rank 0", "the link is down"}, [&] { SumOfOnes(group); }));
  EXPECT_TRUE(Throws(kExternal, {"the link is down"}, [&] { group.Barrier(); }));
}

TEST(Callbacks, BadOnesAreRefusedOnEveryRank) {
  OnRanks(Exactly(2), [](const ProcessGroup& base) {
    const GroupCallbacks good = CallbacksOver(base, Extra::kNone);
    const auto refused = [](std::string_view why, const GroupCallbacks& callbacks,
                            CollectiveBackend backend = CollectiveBackend::kAuto) {
      return Throws(kInvalidArgument, {why}, [&] { WideGroup(callbacks, {.backend = backend}); });
    };
    EXPECT_TRUE(refused("no all_gather", {}));
    EXPECT_TRUE(refused("rank 2 and size 2", {2, 2, good.all_gather}));
    EXPECT_TRUE(refused("in place 0", {1 - base.rank(), 2, good.all_gather}));
    EXPECT_TRUE(
        refused("optional callbacks", base.rank() == 0 ? good : CallbacksOver(base, Extra::kAll)));
    EXPECT_TRUE(refused("needs one machine", good, CollectiveBackend::kSymmetric));
    EXPECT_TRUE(refused("cannot use the mpi backend", good, CollectiveBackend::kMpi));
  });
}

TEST(Callbacks, ARankThatDiesIsNamedOnItsMachine) {
  OnRanks({.size = 3, .killed = 2}, [](const ProcessGroup& base) {
    const ProcessGroup group = WideGroup(CallbacksOver(base, Extra::kAll));
    if (group.rank() == 2) raise(SIGKILL);
    EXPECT_TRUE(Throws(kUnavailable,
                       {group.rank() == 0 ? "Rank 2" : "", group.rank() == 0 ? "AllReduce" : ""},
                       [&] { SumOfOnes(group); }));
  });
}

TEST(NoMpi, AJobThatSpansMachinesIsToldWhatToLink) {
  OnProcesses(Exactly(2), [](int /*rank*/) {
    setenv("LOCAL_WORLD_SIZE", "1", 1);
    setenv("LOCAL_RANK", "0", 1);
    EXPECT_TRUE(Throws(kUnavailable, {"spans machines", "paddle_lite::mpi", "FromCallbacks"},
                       [] { ProcessGroup::FromEnvironment(); }));
  });
}

}  // namespace
}  // namespace paddle_lite::test
