// The manual's example of lending a pool, on the compiler's OpenMP.
#include <omp.h>

#include <filesystem>
#include <iterator>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

namespace pl = paddle_lite;

TEST(Manual, LendsOpenMpsThreads) {
  InFreshProcess([] {
    const auto count_threads = [] {
      return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
    };
    const auto norm = [] {
      return GlobalNorm({Full({1 << 20}, 1, DType::kFloat32, kCpu)}, kCpu).item<float>();
    };
    SetFlag("paddle_num_threads", "2");
    omp_set_num_threads(3);
    const auto before = count_threads();
#include "manual/threads_0.inc"
    EXPECT_EQ(norm(), 1024);
#pragma omp parallel
    EXPECT_EQ(norm(), 1024);
    EXPECT_EQ(count_threads(), before + 2);  // OpenMP's, and none of ours.
  });
}

}  // namespace
}  // namespace paddle_lite::test
