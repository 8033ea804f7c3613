#include "platform/thread_pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <future>
#include <mutex>
#include <set>
#include <stdexcept>
#include <thread>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using PoolWork = std::function<void()>;

// Lends a pool of new threads, without the caller's, and takes it back.
class LentThreads : public testing::Test {
 protected:
  void SetUp() override {
    SetFlag("paddle_num_threads", "4");
    Lend([this](int threads, const PoolWork& work) {
      asked = threads;
      std::vector<std::jthread> team;
      for (int i = 0; i < threads + extra; ++i) team.emplace_back(work);
    });
  }
  void TearDown() override {
    SetThreadPool({});
    SetFlag("paddle_num_threads", "0");
  }

  void Lend(const std::function<void(int, const PoolWork&)>& run) {
    SetThreadPool({.num_threads = [this] { return size.load(); },
                   .run =
                       [this, run](int threads, const PoolWork& work) {
                         ++runs;
                         run(threads, work);
                       }});
  }

  // The threads that do some tasks, of which the first `together` wait for each other.
  static std::set<std::thread::id> ThreadsOfTasks(int together) {
    std::mutex mutex;
    std::set<std::thread::id> threads;
    std::atomic<int> arrived = 0;
    ParallelFor(200, [&](std::size_t) {
      for (++arrived; arrived < together;) std::this_thread::yield();
      std::this_thread::yield();
      const std::lock_guard lock(mutex);
      threads.insert(std::this_thread::get_id());
    });
    EXPECT_EQ(arrived, 200);
    return threads;
  }
  static bool RunsOnItsCaller() {
    return ThreadsOfTasks(1) == std::set{std::this_thread::get_id()};
  }

  std::atomic<int> size = 3;
  int extra = 0;  // Calls of the work beyond those asked for.
  std::atomic<int> runs = 0;
  std::atomic<int> asked = 0;
};

TEST_F(LentThreads, TheFewerOfThePoolsThreadsAndTheFlagsDoTheWork) {
  extra = 5;
  const std::set<std::thread::id> threads = ThreadsOfTasks(3);
  EXPECT_EQ(threads.size(), 3);
  EXPECT_FALSE(threads.contains(std::this_thread::get_id()));
  SetFlag("paddle_num_threads", "2");
  EXPECT_EQ(ThreadsOfTasks(2).size(), 2);
  EXPECT_EQ(asked, 2);
}

TEST_F(LentThreads, APoolCanDeclineACall) {
  size = 1;
  EXPECT_TRUE(RunsOnItsCaller());
  size = 0;
  EXPECT_EQ(ThreadsOfTasks(4).size(), 4);
  EXPECT_EQ(runs, 0);
}

TEST_F(LentThreads, TheCallerDoesWhatAPoolLeavesOrFailsAt) {
  Lend([](int, const PoolWork&) {});
  EXPECT_TRUE(RunsOnItsCaller());

  std::vector<std::string> warnings;
  SetLogCallback([&](LogLevel, std::string_view message) { warnings.emplace_back(message); });
  Lend([](int, const PoolWork&) { throw std::runtime_error("no threads today"); });
  EXPECT_TRUE(RunsOnItsCaller() && RunsOnItsCaller());
  SetLogCallback({});
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_NE(warnings[0].find("no threads today"), std::string::npos);
}

TEST_F(LentThreads, ATasksExceptionReachesTheCallerAndNotThePool) {
  EXPECT_TRUE(Throws(ErrorCode::kExternal, {"task"}, [] {
    ParallelFor(100, [](std::size_t) { throw Error(ErrorCode::kExternal, "task"); });
  }));
  EXPECT_EQ(runs, 1);
}

TEST_F(LentThreads, ANestedCallRunsAloneAndManyCallersShareThePool) {
  const auto caller = [] {
    for (int i = 0; i < 10; ++i)
      ParallelFor(3, [](std::size_t) { EXPECT_TRUE(RunsOnItsCaller()); });
  };
  std::thread other(caller);
  caller();
  other.join();
  EXPECT_EQ(runs, 20);
}

TEST_F(LentThreads, ThePoolsThreadsTakeTheCallersRoundingAndGetTheirOwnBack) {
  Lend([](int, const PoolWork& work) {
    const std::jthread worker([&] {
      std::fesetround(FE_DOWNWARD);
      work();
      EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
    });
  });
  std::fesetround(FE_UPWARD);
  ParallelFor(2, [](std::size_t) { EXPECT_EQ(std::fegetround(), FE_UPWARD); });
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(runs, 1);
}

TEST_F(LentThreads, TakingThePoolBackWaitsForItsCalls) {
  std::promise<void> entered;
  std::promise<void> released;
  Lend([&](int, const PoolWork&) {
    if (runs > 1) return;
    entered.set_value();
    released.get_future().wait();
  });
  const std::jthread caller([] { ThreadsOfTasks(1); });
  entered.get_future().wait();
  const std::future<void> taken = std::async(std::launch::async, [] { SetThreadPool({}); });
  // Later calls already keep off it.
  for (int before = 0; before != runs;) {
    before = runs;
    ThreadsOfTasks(1);
  }
  EXPECT_EQ(taken.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  released.set_value();
}

TEST_F(LentThreads, Refusals) {
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"`run`"},
                     [] { SetThreadPool({.num_threads = [] { return 2; }}); }));
  EXPECT_EQ(ThreadsOfTasks(3).size(), 3);
  Lend([](int, const PoolWork&) {
    EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"inside"}, [] { SetThreadPool({}); }));
  });
  ThreadsOfTasks(1);
  EXPECT_EQ(runs, 2);
}

TEST_F(LentThreads, AForkedChildStartsWithNoPoolAndMayLendItsOwn) {
  const pid_t child = fork();
  if (child == 0) {
    SetFlag("paddle_num_threads", kSanitized ? "1" : "2");  // TSan allows the child no threads.
    ThreadsOfTasks(1);
    const int inherited = runs;
    SetFlag("paddle_num_threads", "2");
    Lend([](int, const PoolWork& work) { work(); });
    ThreadsOfTasks(1);
    _exit(inherited == 0 && runs == 1 ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST_F(LentThreads, ResultsHaveTheSameBits) {
  std::vector<float> values;
  for (const std::uint8_t byte : RandomBytes(1500 * 1000, 1)) values.push_back(0.37F * byte);
  const Tensor x = FromVector(values, kCpu).Reshape({1500, 1000});
  const auto results = [&] {
    return std::pair(GlobalNorm({x}, kCpu).item<float>(), ToVector<float>(x.Transpose(0, 1)));
  };
  const auto lent = results();
  EXPECT_GE(runs, 2);
  SetThreadPool({});
  EXPECT_TRUE(results() == lent);
}

TEST_F(LentThreads, TheLibrarysOwnThreadsKeepOffThePool) {
  const auto nested = [](std::size_t) { ThreadsOfTasks(1); };
  RunOnNewThreads(3, nested);
  size = 0;
  std::atomic<int> arrived = 0;
  ParallelFor(2, [&](std::size_t task) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
    size = 3;
    nested(task);
  });
  EXPECT_EQ(runs, 0);
}

TEST_F(LentThreads, ReadingAFileKeepsOffThePool) {
  const TempFolder folder;
  const Tensor x = Full({4 << 20}, 1, DType::kFloat32, kCpu);
  const std::string path = folder.path() + "/x.safetensors";
  SaveSafetensors(path, {{"x", x}});
  runs = 0;
  const Tensor read = CheckpointReader(path).Read("x", kCpu);
  const WeightCache cache(CheckpointReader(path), kCpu,
                          {.budget = 64 * kMiB, .dtype = DType::kFloat64});
  const Tensor fetched = cache.Get("x");
  EXPECT_EQ(runs, 0);
  EXPECT_EQ(GlobalNorm({read, fetched, x, x}, kCpu).item<float>(), 4096);
}

}  // namespace
}  // namespace paddle_lite::test
