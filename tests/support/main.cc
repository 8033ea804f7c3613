// The main of every test program.
#include <fnmatch.h>

#include <atomic>
#include <cstdlib>

#include "memory/pool/pool_registry.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

// Puts every flag and limit back after each test, and fails one that leaves memory allocated.
class ResetAfterEachTest : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    ReleaseSnapshot();
    cuda_sim::ClearFaults();
    for (const std::atomic<memory::Pool*>& slot : memory::pools) {
      if (slot == nullptr) continue;
      const Place place = slot.load()->place();
      memory::SetOutOfMemoryCallback(place, nullptr);
      EXPECT_EQ(memory::Used(place), 0) << "the test left memory allocated on " << place;
      memory::SetLimit(place, 0);  // Waits for pending frees, and releases everything.
      memory::ResetPeaks(place);
    }
    for (const FlagInfo& flag : ListFlags()) SetFlag(flag.name, flag.default_value);
  }
};

bool MatchesSomeTest(const std::string& pattern) {
  const testing::UnitTest& program = *testing::UnitTest::GetInstance();
  for (int i = 0; i < program.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *program.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      const std::string name = StrCat(suite.name(), ".", suite.GetTestInfo(j)->name());
      if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
    }
  }
  return false;
}

// GoogleTest would pass a run whose filter has a typo.
bool EachFilterPatternMatches() {
  const std::string filter = GTEST_FLAG_GET(filter);
  for (const std::string_view side : Split(filter, '-')) {
    for (const std::string_view pattern : Split(side, ':')) {
      if (pattern.empty() || MatchesSomeTest(std::string(pattern))) continue;
      std::cerr << "No test matches the pattern '" << pattern << "' of --gtest_filter.\n";
      return false;
    }
  }
  return true;
}

}  // namespace
}  // namespace paddle_lite::test

int main(int argc, char** argv) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  testing::InitGoogleTest(&argc, argv);
  if (std::getenv("PADDLE_LITE_EXPECT_SIM") != nullptr && !cuda_sim::IsTheRuntime()) {
    std::cerr << "The simulator is not loaded: the real CUDA runtime took its place.\n";
    return 1;
  }
  if (!paddle_lite::test::EachFilterPatternMatches()) return 1;
  testing::UnitTest::GetInstance()->listeners().Append(new paddle_lite::test::ResetAfterEachTest);
  const int status = RUN_ALL_TESTS();
  if (testing::UnitTest::GetInstance()->test_to_run_count() > 0) return status;
  std::cerr << "--gtest_filter='" << GTEST_FLAG_GET(filter) << "' leaves no test to run.\n";
  return 1;
}
