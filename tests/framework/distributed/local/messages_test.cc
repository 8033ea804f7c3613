// What only Send and Recv on one machine do: any sender, and naming a rank that is gone or late.
#include <chrono>
#include <csignal>
#include <set>
#include <thread>

#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

TEST(Messages, AnyRankMaySendAndThenEnd) {
  OnRanks(Exactly(4), [](const ProcessGroup& group) {
    const Tensor tensor = Full({1}, group.rank(), DType::kInt32, kCpu);
    if (group.rank() != 1) {
      if (group.rank() == 3) std::this_thread::sleep_for(std::chrono::milliseconds(300));
      return group.Send(tensor, 1);
    }
    std::set<int> senders;
    for (int i = 0; i < 3; ++i) {
      const int sender = group.Recv(tensor, ProcessGroup::kAnyRank);
      EXPECT_EQ(tensor.item<int>(), sender);
      senders.insert(sender);
    }
    EXPECT_EQ(senders, (std::set{0, 2, 3}));
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable, {"or any other in Recv"},
                       [&] { group.Recv(tensor, ProcessGroup::kAnyRank); }));
  });
}

TEST(Messages, TheManualsPipeline) {
  OnRanks(Exactly(3), [](const ProcessGroup& group) {
    const Tensor activations = Full({2}, group.rank() + 5, DType::kInt32, kCpu);
    const int microbatch = 4;
#include "manual/ranks_2.inc"
    EXPECT_EQ(ToVector<int>(activations), std::vector<int>(2, 5));
  });
}

TEST(Messages, ADeadRankIsNamed) {
  OnRanks({.size = 3, .killed = 1}, [](const ProcessGroup& world) {
    const ProcessGroup pair =
        world.Subgroup(world.rank() == 2 ? std::vector{1, 2} : std::vector{0, 1});
    if (world.rank() == 1) {
      const ProcessGroup second = world.Subgroup({1, 2});
      world.Barrier();
      raise(SIGKILL);
    }
    world.Barrier();
    const Tensor tensor = Zeros({1}, DType::kInt32, kCpu);
    EXPECT_TRUE(Throws(ErrorCode::kUnavailable,
                       {"Rank 1 ended", world.rank() == 0 ? "in Send" : "in Recv"}, [&] {
                         if (world.rank() == 0) return pair.Send(tensor, 1);
                         pair.Recv(tensor, 0);
                       }));
  });
}

TEST(Messages, AnotherTagEndsAtTheTimeout) {
  OnRanks(Exactly(2), [](const ProcessGroup& group) {
    const Tensor tensor = Zeros({1}, DType::kInt32, kCpu);
    EXPECT_TRUE(
        Throws(ErrorCode::kExecutionTimeout, {"waiting for rank 1 in Send with tag 7"}, [&] {
          if (group.rank() == 0)
            return group.Send(tensor, 1, {.tag = 7, .timeout = std::chrono::milliseconds(100)});
          group.Recv(tensor, 0, {.tag = 8});
        }));
  });
}

TEST(Messages, ThreadsWithOneTagEachGetOneWholeMessage) {
  OnRanks(Exactly(2), [](const ProcessGroup& group) {
    constexpr int kThreads = 4;
    constexpr std::int64_t kCount = 100'000;
    std::vector<Tensor> tensors;
    tensors.reserve(kThreads);
    for (int i = 0; i < kThreads; ++i)
      tensors.push_back(Full({kCount}, i - group.rank() * 9, DType::kInt32, kCpu));
    {
      std::vector<std::jthread> threads;
      threads.reserve(kThreads);
      for (const Tensor& tensor : tensors) {
        threads.emplace_back([&] {
          if (group.rank() == 0) return group.Send(tensor, 1);
          group.Recv(tensor, 0);
        });
      }
    }
    std::set<int> seen;
    for (const Tensor& tensor : tensors) {
      const std::vector<int> values = ToVector<int>(tensor);
      EXPECT_EQ(values, std::vector<int>(kCount, values[0]));
      seen.insert(values[0]);
    }
    EXPECT_EQ(seen, (std::set{0, 1, 2, 3}));
  });
}

}  // namespace
}  // namespace paddle_lite::test
