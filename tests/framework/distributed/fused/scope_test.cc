// What goes wrong on one rank in a collective call reaches every rank.
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "framework/tensor/storage/tensor_access.h"
#include "tests/framework/distributed/hooked_group.h"

namespace paddle_lite::test {
namespace {

using enum DType;
using enum ErrorCode;

class Scope : public testing::TestWithParam<Place> {
 protected:
  void SetUp() override { SKIP_WITHOUT(GetParam()); }

  static void OnTwoRanks(const std::function<void(const ProcessGroup&, Place)>& body) {
    OnRanks(Exactly(2),
            [&](const ProcessGroup& group) { body(group, PlaceOfRank(GetParam().kind(), group)); });
  }
};
INSTANTIATE_TEST_SUITE_P(, Scope, testing::Values(kCpu, kGpu0),
                         [](const auto& run) { return NameOf(run.param); });

// Leaves a place's pool no room while it lives.
class FullPool {
 public:
  explicit FullPool(Place place) : place_(place), limit_(memory::GetStats(place).limit) {
    memory::SetLimit(place, memory::GetStats(place).reserved);
    for (std::size_t bytes = kMiB; bytes > 0;) {
      try {
        blocks_.push_back(memory::Alloc(place, bytes));
      } catch (const Error&) {
        bytes /= 4;
      }
    }
  }
  ~FullPool() { memory::SetLimit(place_, limit_); }

 private:
  Place place_;
  std::size_t limit_;
  std::vector<memory::Allocation> blocks_;
};

// Runs `call` on a group whose rank 1 has no memory left once the ranks have agreed.
class ShortOfMemory {
 public:
  ShortOfMemory(const ProcessGroup& world, Place place)
      : group(HookedGroup(world, [this, place] {
          if (armed_ && !full_) full_.emplace(place);
        })) {}

  void During(const std::function<void()>& call) {
    armed_ = group.rank() == 1;
    call();
    armed_ = false;
    full_.reset();
  }

 private:
  bool armed_ = false;
  std::optional<FullPool> full_;

 public:
  const ProcessGroup group;
};

TEST_P(Scope, AReadOnlyOutputIsRefusedOnEveryRank) {
  OnTwoRanks([](const ProcessGroup& group, Place place) {
    const Tensor whole = Full({4, 4}, 7, kFloat32, place);
    if (group.rank() == 1) TensorAccess::StorageOf(whole)->set_read_only(ReadOnly::kByOffloader);
    const Tensor half = Full({2, 4}, 1, kFloat32, place);
    const Tensor twice = Full({8, 4}, 1, kFloat32, place);
    const Tensor b = Full({4, 4}, 1, kFloat32, place);
    const auto refused = [&](const std::function<void()>& call) {
      EXPECT_TRUE(Throws(kPreconditionNotMet, {"read-only"}, call));
    };
    for (const Tensor& out : {whole, whole.Transpose(0, 1)}) {
      refused([&] { group.AllReduce(out); });
      refused([&] { group.Reduce(out, 1); });
      refused([&] { group.Broadcast(out, 0); });
      refused([&] { group.AllGather(out, half); });
      refused([&] { group.ReduceScatter(out, twice); });
      refused([&] { ClipByGlobalNorm({out}, 1, place, {.groups = {group}}); });
      for (const bool pipelined : {false, true}) {
        refused([&] { AllGatherMatmul({out}, half, {b}, group, {.pipelined = pipelined}); });
        refused([&] {
          MatmulReduceScatter(out, twice, b, group, ReduceOp::kSum, {.pipelined = pipelined});
        });
      }
    }
    group.Broadcast(whole, 1);
    EXPECT_EQ(ToVector<int>(whole), std::vector(16, 7));
    group.Reduce(whole, 0);
    EXPECT_EQ(ToVector<int>(whole), std::vector(16, group.rank() == 0 ? 14 : 7));
  });
}

TEST_P(Scope, AFusedMatmulThatRunsOutOfMemoryMidwayFailsOnEveryRankAndCanBeRetried) {
  OnTwoRanks([](const ProcessGroup& world, Place place) {
    const Tensor one = Full({}, 1, kFloat32, place);
    const Tensor b = Full({4, 2}, 1, kFloat8E4M3, place);
    const Tensor out = Empty({4, 2}, kFloat32, place);
    const Tensor part = Empty({1, 2}, kFloat32, place);
    const Tensor a = Empty({2, 4}, kFloat8E4M3, place);
    // Host tensors are pipelined only where shared memory serves them, which rules out the hook.
    for (const bool pipelined : {false, is_gpu_place(place)}) {
      ShortOfMemory ranks(world, place);
      const FusedMatmulOptions options = {
          .a_scale = one, .b_scales = {one}, .pipelined = pipelined};
      const auto gather = [&] { AllGatherMatmul({out}, a, {b}, ranks.group, options); };
      const auto scatter = [&] {
        MatmulReduceScatter(part, a, b, ranks.group, ReduceOp::kSum, options);
      };
      a.Fill(1);
      gather();
      a.Fill(2 + world.rank());
      ranks.During([&] { EXPECT_TRUE(Throws(kResourceExhausted, {"limit"}, gather)); });
      ASSERT_FALSE(HasFailure());
      gather();
      EXPECT_EQ(ToVector<int>(out), (std::vector{8, 8, 8, 8, 12, 12, 12, 12}));
      if (!pipelined) continue;
      ranks.During([&] { EXPECT_TRUE(Throws(kResourceExhausted, {"limit"}, scatter)); });
      scatter();
      EXPECT_EQ(ToVector<int>(part), std::vector(2, 20));
    }
  });
}

TEST_P(Scope, ClippingNeedsNoMemoryOnceTheRanksHaveMet) {
  OnTwoRanks([](const ProcessGroup& world, Place place) {
    // More tensors than a kernel's parameter can list.
    constexpr int kTensors = 128;
    const Tensor all = Full({kTensors}, 1, kFloat32, place);
    std::vector<Tensor> tensors(kTensors);
    for (int i = 0; i < kTensors; ++i) tensors[i] = all.Slice(i, i + 1);
    ShortOfMemory ranks(world, place);
    ranks.During([&] { ClipByGlobalNorm(tensors, 8, place, {.groups = {ranks.group}}); });
    EXPECT_NEAR(tensors.back().item<float>(), 0.5, 1e-6);
  });
}

// The last launch of `call` is the rank's own work: the exchange needs only those before it.
void ExpectClosedByTheLastLaunch(
    const std::function<void(const ProcessGroup&, const Tensor&)>& call) {
  SKIP_WITHOUT_SIMULATOR();
  OnRanks(Exactly(2), [&](const ProcessGroup& group) {
    const Place place = PlaceOfRank(PlaceKind::kCUDA, group);
    const Tensor strided = Full({2, 3}, 1, kFloat32, place).Transpose(0, 1);
    call(group, strided);
    const std::int64_t before = cuda_sim::CallCount("cudaLaunchKernel");
    call(group, strided);
    const auto launches = static_cast<int>(cuda_sim::CallCount("cudaLaunchKernel") - before);
    ContextStream(place).Wait();
    group.Barrier();
    if (group.rank() == 1) cuda_sim::FailNth("cudaLaunchKernel", launches, /*error=*/701);
    EXPECT_TRUE(Throws(kExternal, {"cudaLaunchKernel"}, [&] {
      call(group, strided);
      group.Barrier();
    }));
    EXPECT_TRUE(Throws(kExternal, {"Rank 1 failed in", "closed"}, [&] { group.Barrier(); }));
  });
}

TEST(ScopeOnCuda, AFailureToCopyTheResultClosesTheGroup) {
  ExpectClosedByTheLastLaunch(
      [](const ProcessGroup& group, const Tensor& tensor) { group.AllReduce(tensor); });
}

TEST(ScopeOnCuda, AFailureToClipClosesTheGroup) {
  ExpectClosedByTheLastLaunch([](const ProcessGroup& group, const Tensor& tensor) {
    ClipByGlobalNorm({tensor}, 1, tensor.place(), {.groups = {group}});
  });
}

TEST(ScopeOnCpu, OneMembersBadOptionsFailASubgroupOnAll) {
  OnRanks(Exactly(2), [](const ProcessGroup& world) {
    const GroupOptions options = {.timeout = std::chrono::seconds(world.rank() == 1 ? 0 : 60)};
    EXPECT_TRUE(Throws(kInvalidArgument, {"must be positive"}, [&] {
      world.Subgroup({0, 1}, options);
    }));
    world.Subgroup({0, 1}).Barrier();
  });
}

TEST(ScopeOnCpu, OneMembersBadListFailsASubgroupOnAll) {
  OnRanks(Exactly(2), [](const ProcessGroup& world) {
    const std::vector<int> ranks = world.rank() == 1 ? std::vector{0, 1, 2} : std::vector{0, 1};
    EXPECT_TRUE(Throws(kInvalidArgument, {"rules out 2"},
                       [&] { world.Subgroup(ranks, {{.timeout = std::chrono::seconds(20)}}); }));
    world.Subgroup({0, 1}).Barrier();
  });
}

// Rank 0 makes `call` on a second thread while its first is in a barrier.
void ExpectASecondThreadToClose(const ProcessGroup& world,
                                const std::function<void(const ProcessGroup&)>& call) {
  const auto closed = [](const std::function<void()>& step) {
    EXPECT_TRUE(Throws(kPreconditionNotMet, {"Rank 0", "another of its threads"}, step));
  };
  std::function<void()> in_call;
  const ProcessGroup group = HookedGroup(world, [&] {
    if (in_call) std::exchange(in_call, nullptr)();
  });
  std::future<void> second;
  const auto start_second = [&] {
    second = std::async(std::launch::async, [&] { closed([&] { call(group); }); });
    EXPECT_EQ(second.wait_for(std::chrono::seconds(10)), std::future_status::ready);
  };
  if (world.rank() == 0) in_call = start_second;
  closed([&] {
    group.Barrier();
    group.Barrier();
  });
  world.Barrier();
}

TEST(ScopeOnCpu, TwoThreadsInOneGroupAtOnceCloseIt) {
  OnRanks(Exactly(2), [](const ProcessGroup& world) {
    ExpectASecondThreadToClose(world, [](const ProcessGroup& group) { group.Barrier(); });
    ExpectASecondThreadToClose(world, [](const ProcessGroup& group) { group.Subgroup({0, 1}); });
    ExpectASecondThreadToClose(world, [](const ProcessGroup& group) {
      Rendezvous(SymmetricEmpty({1}, kFloat32, kCpu, group), group);
    });
  });
}

TEST(ScopeOnCpu, AChildForkedDuringAnotherThreadsCallGetsAnError) {
  SKIP_ON_SIMULATOR();
  OnRanks(Exactly(1), [](const ProcessGroup& world) {
    std::function<void()> in_call;
    const ProcessGroup group = HookedGroup(world, [&] {
      if (in_call) in_call();
    });
    const Tensor square = Full({2, 2}, 1, kFloat32, kCpu);
    const Tensor out = square.Clone();
    const std::function<void()> calls[] = {
        [&] { group.Barrier(); },
        [&] { group.AllReduce(square); },
        [&] { group.Subgroup({0}); },
        [&] { Rendezvous(square, group); },
        [&] { SymmetricEmpty({1}, kFloat32, kCpu, group, {.alloc_id = 1}); },
        [&] { AllGatherMatmul({out}, square, {square}, group); },
        [&] { MatmulReduceScatter(out, square, square, group); },
        [&] { GlobalNorm({square}, kCpu, {.groups = {group}}); }};
    std::promise<void> entered;
    std::promise<void> forked;
    in_call = [&] {
      entered.set_value();
      forked.get_future().wait();
    };
    const std::jthread caller([&] { group.Barrier(); });
    entered.get_future().wait();
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      for (const auto& call : calls) {
        if (!Throws(kPreconditionNotMet, {"forked child"}, call)) _exit(1);
      }
      _exit(0);
    }
    forked.set_value();
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  });
}

}  // namespace
}  // namespace paddle_lite::test
