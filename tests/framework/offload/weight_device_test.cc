// A WeightCache's uploads and its pinned copies.
#include <random>

#include "tests/framework/offload/weight_files.h"

namespace paddle_lite::test {
namespace {

constexpr std::int64_t kWeightBytes = 4096;

class WeightDeviceTest : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT(kGpu0); }

  void Pass(const WeightCache& cache) const {
    for (std::size_t i = 0; i < file_.model.size(); ++i) {
      EXPECT_TRUE(file_.Has(cache.Get(StrCat(i)), i));
    }
  }

  const WeightFile file_ = WeightFile(12, kWeightBytes);
};

TEST_F(WeightDeviceTest, PinnedCopiesAreNotReadAgain) {
  for (const std::size_t pinned : {0, 5, 12}) {
    const WeightCache cache =
        file_.Cache(kGpu0, {.budget = kWeightBytes, .pinned_budget = pinned * kWeightBytes + 1});
    for (int pass = 0; pass < 4; ++pass) Pass(cache);
    const Tensor held = cache.Get("0");  // So that nothing is on its way.
    const WeightCacheStats stats = cache.stats();
    EXPECT_EQ(stats.pinned_bytes, pinned * kWeightBytes);
    EXPECT_EQ(stats.fetched_bytes, 49 * kWeightBytes);
    EXPECT_EQ(stats.read_bytes / kWeightBytes, 12 + 3 * (12 - pinned) + (pinned == 0 ? 1 : 0));
  }
  const WeightCache roomy =
      file_.Cache(kGpu0, {.budget = 12 * kWeightBytes, .pinned_budget = kMiB});
  Pass(roomy);
  EXPECT_EQ(roomy.stats().pinned_bytes, 0);
}

TEST_F(WeightDeviceTest, PinnedCopiesGoToWhatIsUsedMost) {
  const WeightCache cache =
      file_.Cache(kGpu0, {.budget = kWeightBytes, .pinned_budget = 3 * kWeightBytes});
  const auto use_the_last_three = [&] {
    for (std::size_t i = 0; i < 60; ++i) {
      EXPECT_TRUE(file_.Has(cache.Get(StrCat(9 + i % 3)), 9 + i % 3));
    }
    return cache.stats().read_bytes;
  };
  Pass(cache);
  const std::size_t read = use_the_last_three();
  EXPECT_EQ(use_the_last_three(), read);
  EXPECT_EQ(cache.stats().pinned_bytes, 3 * kWeightBytes);
}

TEST_F(WeightDeviceTest, PinnedCopiesGoToWhatDoesNotStayOnTheDevice) {
  const WeightFile file(200, kWeightBytes);
  const WeightCache cache =
      file.Cache(kGpu0, {.budget = 80 * kWeightBytes, .pinned_budget = 140 * kWeightBytes});
  std::size_t read = 0;
  for (int pass = 0; pass < 10; ++pass) {
    read = cache.stats().read_bytes;
    for (int i = 0; i < 200; ++i) cache.Get(StrCat(i));
  }
  EXPECT_EQ(cache.stats().read_bytes, read);
}

TEST_F(WeightDeviceTest, AFullPinnedPoolOnlyCostsReads) {
  const std::size_t limit = memory::GetStats(kPinned).limit;
  memory::SetLimit(kPinned, 0);
  {
    const WeightCache cache = file_.Cache(kGpu0, {.budget = kWeightBytes, .pinned_budget = kMiB});
    Pass(cache);
    const Tensor held = cache.Get("0");
    EXPECT_EQ(cache.stats().pinned_bytes, 0);
  }
  memory::SetLimit(kPinned, limit);
}

// With the stream stalled, a wait on the host would hang, and the log omits no dependency.
TEST_F(WeightDeviceTest, TheHostDoesNotWaitAndEachUploadIsFreeToOverlapWork) {
  SKIP_WITHOUT_SIMULATOR();
  const WeightCache cache = file_.Cache(kGpu0, {.budget = 2 * kWeightBytes, .pinned_budget = kMiB});
  for (int pass = 0; pass < 2; ++pass) Pass(cache);
  const Stream compute(kGpu0);
  const Tensor output = Empty({12, kWeightBytes / 4}, DType::kInt32, kGpu0, compute);
  // With the budget held, nothing is on its way when the log starts.
  std::vector<Tensor> held = {cache.Get("0"), cache.Get("1")};
  std::vector<cuda_sim::LoggedWork> uploads;
  std::vector<cuda_sim::LoggedWork> work;
  {
    const Stalled stalled(compute);
    cuda_sim::StartLog();
    EXPECT_FALSE(stalled.Blocks([&] {
      held.clear();
      for (std::int64_t i = 2; i < 12; ++i) {
        output.Slice(i, i + 1).Reshape({-1}).CopyFromAsync(cache.Get(StrCat(i)), compute);
      }
    }));
    for (const cuda_sim::LoggedWork& entry : cuda_sim::EndLog()) {
      if (entry.call != "cudaMemcpyAsync") continue;
      (entry.stream == Address(compute.native_handle()) ? work : uploads).push_back(entry);
    }
  }
  // Both are of weight i + 2, which takes the memory of the one before the last.
  ASSERT_EQ(work.size(), 10);
  ASSERT_GE(uploads.size(), 10);
  for (std::size_t i = 2; i < 10; ++i) {
    EXPECT_TRUE(work[i].Follows(uploads[i])) << i;
    EXPECT_TRUE(uploads[i].Follows(work[i - 2])) << i;
    EXPECT_FALSE(uploads[i].Follows(work[i - 1])) << i;
    EXPECT_FALSE(work[i - 1].Follows(uploads[i])) << i;
  }
  for (std::int64_t i = 2; i < 12; ++i) EXPECT_TRUE(file_.Has(output.Slice(i, i + 1), i));
}

TEST_F(WeightDeviceTest, AFailedCudaCallFailsAtMostOneGet) {
  SKIP_WITHOUT_SIMULATOR();
  constexpr int kInvalidValue = 1;
  for (const char* call : {"cudaMemcpyAsync", "cudaEventRecord", "cudaStreamWaitEvent"}) {
    for (int nth = 1; nth < 16; ++nth) {
      const WeightCache cache =
          file_.Cache(kGpu0, {.budget = 2 * kWeightBytes, .pinned_budget = 6 * kWeightBytes});
      Pass(cache);
      cuda_sim::FailNth(call, nth, kInvalidValue);
      int failures = 0;
      for (std::size_t i = 0; i < 24; ++i) {
        try {
          EXPECT_TRUE(file_.Has(cache.Get(StrCat(i % 12)), i % 12));
        } catch (const Error&) {
          ++failures;
        }
      }
      cuda_sim::ClearFaults();
      EXPECT_LE(failures, 1) << call << " " << nth;
    }
  }
}

}  // namespace
}  // namespace paddle_lite::test
