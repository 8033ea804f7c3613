// What Matmul promises about threads on the CPU.
#include "framework/kernels/cpu/blas.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <thread>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using kernels::cpu::BlasHold;

// Values whose sums depend on their order.
Tensor Inexact(std::int64_t size) {
  std::vector<float> values(size * size);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
  return FromVector(values, kCpu).Reshape({size, size});
}

// A function of OpenBLAS, loaded as an application would, or null.
template <typename Function>
Function* OpenBlas(const char* name) {
  void* library = dlopen("libopenblas.so.0", RTLD_NOW);
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
}

bool HasThreadedOpenBlas() {
  const auto build = OpenBlas<int()>("openblas_get_parallel");
  return build != nullptr && build() == 1;
}

int OpenBlasThreads() { return OpenBlas<int()>("openblas_get_num_threads")(); }

TEST(BlasThreads, TheBitsAreTheSameOnAnyNumberOfThreads) {
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    const Tensor a = Inexact(301).To(dtype);
    SetFlag("paddle_num_threads", "1");
    const std::vector<float> expected = ToVector<float>(Matmul(a, a));
    SetFlag("paddle_num_threads", "5");
    EXPECT_EQ(ToVector<float>(Matmul(a, a)), expected);
  }
}

TEST(BlasThreads, UsesOpenBlasIfItOpensAndLeavesItsCount) {
  const bool used = BlasHold().is_openblas();
  EXPECT_EQ(used, OpenBlas<void()>("cblas_sgemm") != nullptr);
  if (!HasThreadedOpenBlas()) return;
  OpenBlas<void(int)>("openblas_set_num_threads")(3);
  {
    const BlasHold blas;
    EXPECT_TRUE(blas.runs_on_caller());
    EXPECT_EQ(OpenBlasThreads(), 1);
  }
  EXPECT_EQ(OpenBlasThreads(), 3);
}

TEST(BlasThreads, NeverSetsTheApplicationsOpenBlas) {
  InFreshProcess([] {
    if (!HasThreadedOpenBlas()) return;
    OpenBlas<void(int)>("openblas_set_num_threads")(3);
    const BlasHold blas;
    EXPECT_EQ(OpenBlasThreads(), 3);
    EXPECT_FALSE(blas.runs_on_caller());
  });
}

TEST(BlasThreads, AForkWaitsForAProduct) {
  const Tensor a = Inexact(64);
  const std::vector<float> expected = ToVector<float>(Matmul(a, a));
  SetFlag("paddle_num_threads", "1");
  std::atomic<bool> holding = false;
  std::atomic<bool> finished = false;
  std::thread([&] {
    const BlasHold blas;
    holding = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    finished = true;
  }).detach();
  while (!holding) std::this_thread::yield();
  const pid_t child = fork();
  if (child == 0)
    _exit(finished && (kSanitized || ToVector<float>(Matmul(a, a)) == expected) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace paddle_lite::test
