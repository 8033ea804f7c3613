#include "platform/os/parallel.h"

#include <atomic>
#include <cfenv>
#include <thread>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

TEST(ParallelFor, RunsEachTaskOnceFromManyCallersAndNested) {
  SetFlag("paddle_num_threads", "4");
  const auto caller = [] {
    for (std::size_t count = 0; count < 200; ++count) {
      std::vector<int> runs(2 * count);
      ParallelFor(
          count, [&](std::size_t i) { ParallelFor(2, [&](std::size_t j) { ++runs[2 * i + j]; }); });
      ASSERT_EQ(runs, std::vector<int>(2 * count, 1));
    }
  };
  const std::jthread other(caller);
  caller();
}

TEST(ParallelFor, UsesAsManyThreadsAsTheFlagSays) {
  SetFlag("paddle_num_threads", "3");
  EXPECT_EQ(DeviceContextPool::Instance().Get(CPUPlace()).num_threads(), 3);
  std::atomic<int> arrived = 0;
  ParallelFor(3, [&](std::size_t) {
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  SetFlag("paddle_num_threads", "1");
  const std::thread::id caller = std::this_thread::get_id();
  ParallelFor(1000, [&](std::size_t) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

TEST(ParallelFor, WorkersTakeTheCallersFloatingPointMode) {
  SetFlag("paddle_num_threads", "2");
  for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::atomic<int> arrived = 0;
    ParallelFor(2, [&](std::size_t) {
      for (++arrived; arrived < 2;) std::this_thread::yield();
      EXPECT_EQ(std::fegetround(), mode);
    });
  }
}

TEST(ParallelFor, RethrowsAndWorksAfterwards) {
  SetFlag("paddle_num_threads", "2");
  EXPECT_TRUE(Throws(ErrorCode::kExternal, {"task"}, [] {
    ParallelFor(100, [](std::size_t) { throw Error(ErrorCode::kExternal, "task"); });
  }));
  std::atomic<std::size_t> sum = 0;
  ParallelFor(100, [&](std::size_t i) { sum += i; });
  EXPECT_EQ(sum, 4950);
}

}  // namespace
}  // namespace paddle_lite::test
