// Fails a whole run on the simulator that leaves any of the library's kernels unlaunched.
#include <gtest/gtest.h>

#include "tests/cuda_sim/control.h"
#include "tests/framework/distributed/cuda_ipc/kernel_names.h"

namespace paddle_lite::test {
namespace {

class EveryKernelRuns : public testing::Environment {
 public:
  void TearDown() override {
    const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
    if (!cuda_sim::IsLoaded() || tests.test_to_run_count() < tests.total_test_count()) return;
    const std::vector<cuda_sim::KernelUse> kernels = cuda_sim::Kernels();
    EXPECT_FALSE(kernels.empty());
    for (const cuda_sim::KernelUse& kernel : kernels) {
      if (NeedsRanks(kernel)) continue;
      EXPECT_GT(kernel.launches, 0) << "No test launches " << kernel.name;
    }
  }
};

[[maybe_unused]] const auto* const registered =
    testing::AddGlobalTestEnvironment(new EveryKernelRuns);

}  // namespace
}  // namespace paddle_lite::test
