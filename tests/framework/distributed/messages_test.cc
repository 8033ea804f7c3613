// Send and Recv, on any place and backend.
#include <thread>

#include "tests/framework/distributed/collective_checker.h"

namespace paddle_lite::test {
namespace {

TEST_P(Collectives, MessagesPassAroundARing) {
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    const int rank = group.rank();
    const int next = (rank + 1) % group.size();
    const int previous = (rank + group.size() - 1) % group.size();
    if (group.size() == 1) {
      const Tensor tensor = Zeros({1}, DType::kFloat32, checker.place());
      EXPECT_TRUE(
          Throws(ErrorCode::kInvalidArgument, {"another rank"}, [&] { group.Send(tensor, 0); }));
      return;
    }
    int round = 0;
    for (const std::int64_t count : {1, 0, 37, 37, 70'001}) {
      // The checker has one symmetric buffer.
      const auto layout = kLayouts[count > 37 ? 0 : round++ % 3];
      const Values mine = InputOf(rank, count, DType::kFloat64);
      const Tensor sent = checker.Make({count}, DType::kFloat64, layout, &mine);
      const Tensor received =
          checker.Make({count}, DType::kFloat64, kLayouts[round % 2 * 2], nullptr);
      if (rank == 0) group.Send(sent, next, {.tag = round});
      EXPECT_EQ(group.Recv(received, previous, {.tag = round}), previous);
      if (rank != 0) group.Send(sent, next, {.tag = round});
      EXPECT_TRUE(checker.Holds(received, InputOf(previous, count, DType::kFloat64)));
      EXPECT_TRUE(checker.Holds(sent, mine));
    }
  });
}

TEST_P(Collectives, ThreadsSendWithTagsBesideACollective) {
  if (std::get<1>(GetParam()) == 1) GTEST_SKIP() << "needs two ranks";
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    constexpr int kTags = 3;
    const auto full = [&](int value) { return Full({5}, value, DType::kInt32, checker.place()); };
    std::vector<std::jthread> threads;
    for (int tag = 0; tag < kTags && group.rank() == 0; ++tag) {
      threads.emplace_back([&, tag] {
        const Stream stream(checker.place());
        group.Send(full(tag), 1, {.tag = tag, .stream = stream});
        stream.Wait();
      });
    }
    const Tensor sum = Full({1}, 1, DType::kInt32, kCpu);
    group.AllReduce(sum);
    EXPECT_EQ(sum.item<int>(), group.size());
    for (int tag = kTags - 1; tag >= 0 && group.rank() == 1; --tag) {
      const Tensor received = full(-1);
      group.Recv(received, 0, {.tag = tag});
      EXPECT_TRUE(checker.Holds(received, Values(5, tag)));
    }
    threads.clear();
    group.Barrier();
  });
}

TEST_P(Collectives, EveryRankSendsFromAThreadWhileItReceives) {
  if (std::get<1>(GetParam()) == 1) GTEST_SKIP() << "needs two ranks";
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    const int previous = (group.rank() + group.size() - 1) % group.size();
    const Tensor sent = Full({3}, group.rank(), DType::kInt32, checker.place());
    const Tensor received = Full({3}, -1, DType::kInt32, checker.place());
    const Stream own(checker.place());
    {
      const std::jthread sender(
          [&] { group.Send(sent, (group.rank() + 1) % group.size(), {.stream = own}); });
      group.Recv(received, previous);
    }
    own.Wait();
    EXPECT_TRUE(checker.Holds(received, Values(3, previous)));
  });
}

TEST_P(Collectives, ARefusalOrAMismatchReachesBothEndsOfAMessage) {
  if (std::get<1>(GetParam()) == 1) GTEST_SKIP() << "needs two ranks";
  Run([](const ProcessGroup& group, CollectiveChecker& checker) {
    const Tensor tensor = Full({2}, group.rank(), DType::kFloat32, checker.place());
    const auto pass = [&](const Tensor& sent, const Tensor& received) {
      if (group.rank() == 0) group.Send(sent, 1);
      if (group.rank() == 1) group.Recv(received, 0);
    };
    EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"names rank 99"}, [&] { group.Send(tensor, 99); }));
    EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"tag is -1"}, [&] {
      group.Recv(tensor, (group.rank() + 1) % group.size(), {.tag = -1});
    }));
    if (group.rank() < 2) {
      EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet,
                         {group.rank() == 0 ? "Rank 1 refused" : ""},
                         [&] { pass(tensor, Tensor()); }));
    }
    pass(tensor, tensor);
    EXPECT_TRUE(checker.Holds(tensor, Values(2, group.rank() == 1 ? 0 : group.rank())));
    group.Barrier();
    if (group.rank() >= 2) return;
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument,
                       {"Rank 0 called Send of float32[2]", "rank 1 called Recv of float32[1]"},
                       [&] { pass(tensor, tensor.Slice(0, 1)); }));
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"closed"}, [&] { group.Barrier(); }));
  });
}

}  // namespace
}  // namespace paddle_lite::test
