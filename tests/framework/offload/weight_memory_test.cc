// What a WeightCache takes of the pool, of the process's memory and of the page cache.
#include <fstream>
#include <random>

#include "tests/framework/offload/weight_files.h"
#include "tests/support/qemu.h"

namespace paddle_lite::test {
namespace {

// For the ends of holes.
constexpr std::size_t kPoolSlack = 8 * kMiB;

std::vector<std::size_t> UnevenSizes() {
  std::vector<std::size_t> sizes = {30 * kMiB};
  std::mt19937 random(3);
  for (int i = 0; i < 30; ++i) sizes.push_back(4 * (random() % (i % 3 == 0 ? 1000 : 2 * kMiB)));
  return sizes;
}

class WeightMemoryTest : public OnCpuAndDevice {};
INSTANTIATE_ON_CPU_AND_DEVICE(WeightMemoryTest);

TEST_P(WeightMemoryTest, HolesAreGivenBackAndSoIsEverythingInTheEnd) {
  const WeightFile file(UnevenSizes());
  constexpr std::size_t kBudget = 38 * kMiB;
  memory::Release(place_);
  memory::ResetPeaks(place_);
  const std::size_t before = memory::GetStats(place_).reserved;
  {
    const WeightCache cache = file.Cache(place_, {.budget = kBudget});
    std::mt19937 random(4);
    for (int step = 0; step < 60; ++step) {
      const Tensor held = cache.Get(StrCat(1 + random() % 30));
      cache.Get(StrCat(step % 4 == 0 ? 0 : random() % 31));
    }
  }
  // A device's pages are so large that the blocks between the holes waste some too.
  const std::size_t most = kBudget + kPoolSlack + (place_ == kCpu ? 0 : 8 * kMiB);
  if (MapsPages(place_)) {
    EXPECT_LE(memory::GetStats(place_).peak_reserved - before, most);
  }
  EXPECT_EQ(memory::GetStats(place_).reserved, before);
}

TEST_P(WeightMemoryTest, ALoopOverLayersStopsCallingTheSystem) {
  std::vector<std::size_t> sizes;
  for (int layer = 0; layer < 8; ++layer) sizes.insert(sizes.end(), {512, kMiB, kMiB, 3 * kMiB});
  const WeightFile file(sizes);
  const WeightCache cache = file.Cache(place_, {.budget = 16 * kMiB});
  std::size_t calls = 0;
  for (int pass = 0; pass < 6; ++pass) {
    if (pass == 3) calls = memory::GetStats(place_).system_allocations;
    for (std::size_t i = 0; i < sizes.size(); ++i) cache.Get(StrCat(i));
  }
  EXPECT_LE(memory::GetStats(place_).system_allocations, calls + 3);
}

TEST(WeightResidentTest, MappedPagesCountLikeAnyOthers) {
  SKIP_ON_SIMULATOR();
  if (kSanitized) GTEST_SKIP() << "a sanitizer's own memory grows";
  SKIP_UNDER_QEMU("ignores MADV_POPULATE_READ");
  const WeightFile file(UnevenSizes());
  constexpr std::size_t kBudget = 32 * kMiB;
  for (const bool map : {false, true}) {
    memory::Release(kCpu);
    std::ofstream("/proc/self/clear_refs") << "5";  // Resets the peak.
    const std::size_t before = ProcessBytes("VmRSS");
    const std::size_t file_pages = ProcessBytes("RssFile");
    const WeightCache cache = file.Cache(kCpu, {.budget = kBudget, .map = map});
    for (std::size_t i = 0; i < 3 * file.model.size(); ++i) {
      const std::size_t index = i % file.model.size();
      EXPECT_TRUE(file.Has(cache.Get(StrCat(index)), index));
    }
    const Tensor largest = cache.Get("0");
    EXPECT_LE(ProcessBytes("VmHWM") - before, kBudget + kPoolSlack + 4 * kMiB) << map;
    EXPECT_EQ(ProcessBytes("RssFile") > file_pages + 28 * kMiB, map);
  }
}

class ColdWeights : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(ColdWeights);

TEST_P(ColdWeights, PassesLeaveThePageCacheAsItWas) {
  const WeightFile file({12, 9 * kMiB + 4, 100 * kKiB, 2 * kMiB, 3 * kMiB - 4, kMiB});
  if (!HasDirectReads(file.folder)) GTEST_SKIP() << "this file system has no direct reads";
  const auto make_passes = [&](std::size_t passes) {
    const WeightCache cache = file.Cache(GetParam(), {.budget = 10 * kMiB});
    for (std::size_t i = 0; i < passes * file.model.size(); ++i) {
      const std::size_t index = i % file.model.size();
      EXPECT_TRUE(file.Has(cache.Get(StrCat(index)), index));
    }
  };
  make_passes(1);
  EXPECT_EQ(CachedShare(file.path), 1);
  EvictFromPageCache(file.path);
  make_passes(5);
  EXPECT_LT(CachedShare(file.path), 0.1);
  EXPECT_EQ(CountEntries(file.folder.path()), 2);  // With HasDirectReads' file.
}

TEST_P(ColdWeights, SoDoManySmallWeights) {
  std::vector<std::size_t> sizes(400, 128 * kKiB);
  sizes.resize(2000);  // A long header, whose reading sets off the kernel's read-ahead.
  const WeightFile file(sizes);
  if (!HasDirectReads(file.folder)) GTEST_SKIP() << "this file system has no direct reads";
  EvictFromPageCache(file.path);
  const WeightCache cache = file.Cache(GetParam(), {.budget = kMiB});
  for (std::size_t i = 0; i < file.model.size(); ++i) {
    EXPECT_TRUE(file.Has(cache.Get(StrCat(i)), i));
  }
  EXPECT_LT(CachedShare(file.path), 0.3);
}

TEST_P(ColdWeights, SoDoThousandsOfTinyWeights) {
  const WeightFile file(4000, 8 * kKiB);
  if (!HasDirectReads(file.folder)) GTEST_SKIP() << "this file system has no direct reads";
  EvictFromPageCache(file.path);
  const WeightCache cache = file.Cache(GetParam(), {.budget = kMiB});
  for (std::size_t i = 0; i < file.model.size(); ++i) cache.Get(StrCat(i));
  EXPECT_LT(CachedShare(file.path), 0.3);
}

TEST_P(ColdWeights, SoDoWeightsThatAreCast) {
  const TempFolder folder;
  if (!HasDirectReads(folder)) GTEST_SKIP() << "this file system has no direct reads";
  std::vector<float> values(3 * kMiB);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 251);
  const std::string path = folder.path() + "/m.safetensors";
  SaveSafetensors(path, {{"w", FromVector(values, kCpu).To(DType::kBFloat16)}});
  const WeightCache cache(CheckpointReader(path), GetParam(),
                          {.budget = 12 * kMiB, .dtype = DType::kFloat32});
  EvictFromPageCache(path);
  EXPECT_TRUE(ToVector<float>(cache.Get("w")) == values);
  EXPECT_LT(CachedShare(path), 0.1);
}

}  // namespace
}  // namespace paddle_lite::test
