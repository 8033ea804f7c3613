// What a WeightCache gives, and what it refuses.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "framework/offload/internal.h"
#include "tests/framework/io/other_files.h"
#include "tests/framework/offload/weight_files.h"

namespace paddle_lite::test {
namespace {

using enum ErrorCode;

class WeightValues : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(WeightValues);

TEST_P(WeightValues, EveryDTypeComesAsItIsStored) {
  Model model = EveryDType();
  model.push_back(Random("nothing", "F32", {0, 3}));
  model.push_back(Random("several pieces", "I16", {5 * kMiB + 1}));
  const TempFolder folder;
  WriteShards(folder, model, 3);
  for (const std::size_t pinned_budget : {std::size_t{0}, kGiB}) {
    const WeightCache cache(CheckpointReader(folder.path()), GetParam(),
                            {.budget = 10 * kMiB + 2, .pinned_budget = pinned_budget});
    for (int pass = 0; pass < 2; ++pass) {
      for (const Stored& stored : model) {
        EXPECT_TRUE(Holds({{stored.name, cache.Get(stored.name)}}, {stored}, GetParam()));
      }
    }
  }
}

TEST_P(WeightValues, OnlyFloatsThatAreNotQuantisedAreCast) {
  const TempFolder folder;
  const std::string path = folder.path() + "/m.safetensors";
  const Tensor values = FromVector<float>({1.5, -2, 448}, kCpu);
  SaveSafetensors(path, {{"w", values.To(DType::kBFloat16)},
                         {"ids", FromVector<std::int32_t>({7}, kCpu)},
                         {"q.weight", values.To(DType::kFloat8E4M3)},
                         {"q.weight_scale", values}});
  const WeightCache cache(CheckpointReader(path), GetParam(),
                          {.budget = 24, .dtype = DType::kFloat64});
  EXPECT_EQ(cache.Get("w").dtype(), DType::kFloat64);
  EXPECT_EQ(ToVector<double>(cache.Get("w")), std::vector<double>({1.5, -2, 448}));
  EXPECT_EQ(cache.stats().bytes, 24);
  EXPECT_EQ(cache.Get("ids").dtype(), DType::kInt32);
  EXPECT_EQ(cache.Get("q.weight").dtype(), DType::kFloat8E4M3);
  EXPECT_EQ(cache.Get("q.weight_scale").dtype(), DType::kFloat32);
  EXPECT_TRUE(Throws(kInvalidArgument, {"floating dtype"}, [&] {
    WeightCache(CheckpointReader(path), GetParam(), {.budget = 1, .dtype = DType::kInt8});
  }));
}

TEST_P(WeightValues, TiedNamesAreOneWeightAndViewsBecomeContiguous) {
  const TempFolder folder;
  const std::string whole = PickledView(0, {2, 3}, {3, 1});
  const std::string path =
      folder.Write("m.pt", OldTorchFile("}(" + PickledText("a") + whole + PickledText("b") + whole +
                                            PickledText("t") + PickledView(0, {3, 2}, {1, 3}) + "u",
                                        {0, 1, 2, 3, 4, 5}));
  const WeightCache cache(CheckpointReader(path), GetParam(), {.budget = 24});
  {
    const Tensor a = cache.Get("a");
    EXPECT_EQ(cache.Get("b").data<const float>(), a.data<const float>());
  }
  const Tensor t = cache.Get("t");
  EXPECT_TRUE(t.is_contiguous());
  EXPECT_EQ(ToVector<float>(t), std::vector<float>({0, 3, 1, 4, 2, 5}));
}

TEST_P(WeightValues, PartsAreJoinedTransposedAndChecked) {
  const TempFolder folder;
  const std::string path = folder.path() + "/m.safetensors";
  SaveSafetensors(path, {{"a", FromVector<float>({1, 2, 3, 4}, kCpu).Reshape({2, 2})},
                         {"b", FromVector<double>({5, 6, 7, 8, 9, 10}, kCpu).Reshape({3, 2})}});
  const CheckpointReader reader(path);
  const io::Checkpoint& checkpoint = *CheckpointReaderAccess::Of(reader);
  const auto make = [&](std::int64_t first_row, std::int64_t first) {
    const offload::WeightPart left = {&checkpoint.Find("a"), {}, {2, 2}, 0, {4, 1}};
    const offload::WeightPart right = {
        &checkpoint.Find("b"), {first_row, 0}, {2, 2}, first, {1, 4}};
    return WeightCacheAccess::Make(reader, {{"w", {2, 4}, DType::kFloat16, {left, right}}},
                                   GetParam(), {.budget = 20}, /*kept=*/4);
  };
  EXPECT_EQ(ToVector<float>(make(1, 2).Get("w")), std::vector<float>({1, 2, 7, 9, 3, 4, 8, 10}));
  EXPECT_TRUE(Throws(kOutOfRange, {"'w'", "has no box"}, [&] { make(2, 2); }));
  EXPECT_TRUE(Throws(kOutOfRange, {"'w'", "'b' lies outside"}, [&] { make(1, 3); }));
}

class WeightCacheTest : public OnCpuAndDevice {};
INSTANTIATE_ON_CPU_AND_DEVICE(WeightCacheTest);

TEST_P(WeightCacheTest, WeightsAreReadOnlyAndStayWhereTheyAre) {
  const WeightFile file(1, 64);
  const Tensor weight = file.Cache(place_, {.budget = 64}).Get("0");  // It outlives its cache.
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"read-only"}, [&] { weight.Fill(0); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"WeightCache's"}, [&] { Offloader().Add("w", weight); }));
  EXPECT_TRUE(file.Has(weight, 0));
}

TEST_P(WeightCacheTest, HeldWeightsAreNamedWithTheLeastBudget) {
  const WeightFile file({4096, 1024, 2048, 8192});
  const auto use = [&](const WeightCache& cache) {
    const Tensor view = cache.Get("0").Slice(0, 1);
    const Tensor twice[] = {cache.Get("1"), cache.Get("1")};
    EXPECT_TRUE(file.Has(cache.Get("2"), 2));
  };
  const WeightCache cache = file.Cache(place_, {.budget = 7167});
  EXPECT_TRUE(Throws(kResourceExhausted,
                     {"no room for '2' (2 KiB)", "'0' (4 KiB), '1' (1 KiB).", "least 7168 bytes"},
                     [&] { use(cache); }));
  EXPECT_TRUE(Throws(kResourceExhausted, {"'3' (8 KiB). Raise the budget to at least 8192 bytes"},
                     [&] { cache.Get("3"); }));
  EXPECT_TRUE(file.Has(cache.Get("2"), 2));
  use(file.Cache(place_, {.budget = 7168}));
}

TEST_P(WeightCacheTest, UnknownNamesAndNoBudgetAreRefused) {
  const WeightFile file(2, 64);
  const WeightCache cache = file.Cache(place_, {.budget = 128});
  EXPECT_TRUE(Throws(kNotFound, {"'2'", file.path}, [&] { cache.Get("2"); }));
  EXPECT_TRUE(Throws(kNotFound, {"'2'"}, [&] { cache.Prefetch({"0", "2"}); }));
  EXPECT_EQ(cache.stats().bytes, 0);
  EXPECT_TRUE(Throws(kInvalidArgument, {"needs a budget"}, [&] { file.Cache(place_, {}); }));
}

TEST_P(WeightCacheTest, AnAbsentShardFailsOnlyItsOwnWeights) {
  const Model model = {Random("a", "I32", {4}), Random("b", "I32", {4})};
  const TempFolder folder;
  WriteShards(folder, model, 2);
  std::filesystem::remove(folder.path() + "/part-1.safetensors");
  const WeightCache cache(CheckpointReader(folder.path(), {.allow_missing_shards = true}), place_,
                          {.budget = 16});
  EXPECT_TRUE(Throws(kNotFound, {"part-1"}, [&] { cache.Get("b"); }));
  EXPECT_TRUE(Holds({{"a", cache.Get("a")}}, {model[0]}, place_));
}

TEST_P(WeightCacheTest, AReadThatFailedAheadIsReportedOnceByItsGet) {
  const WeightFile file(3, 4096);
  const WeightCache cache = file.Cache(place_, {.budget = 8192});
  {
    const FailingReads failing([](std::size_t) { return true; });
    cache.Prefetch({"1"});
    ASSERT_TRUE(Eventually([&] { return cache.stats().bytes == 0; }));
  }
  EXPECT_TRUE(file.Has(cache.Get("0"), 0));
  EXPECT_TRUE(Throws(kExternal, {file.path, "Input/output error"}, [&] { cache.Get("1"); }));
  EXPECT_TRUE(file.Has(cache.Get("1"), 1));
}

TEST_P(WeightCacheTest, AFullPoolFailsOnlyAGetThatStillFindsItFull) {
  const WeightFile file(1, 4 * kMiB);
  const WeightCache cache = file.Cache(place_, {.budget = 4 * kMiB});
  const std::size_t limit = memory::GetStats(place_).limit;
  int calls = 0;
  memory::SetOutOfMemoryCallback(place_, [&](const memory::OutOfMemory&) { return ++calls < 0; });
  memory::SetLimit(place_, 2 * kMiB);
  cache.Prefetch({"0"});
  EXPECT_TRUE(Eventually([&] { return cache.stats().bytes == 0; }));
  EXPECT_EQ(calls, 0);
  EXPECT_TRUE(Throws(kResourceExhausted, {"Out of memory"}, [&] { cache.Get("0"); }));
  EXPECT_EQ(calls, 1);
  cache.Prefetch({"0"});
  EXPECT_TRUE(Eventually([&] { return cache.stats().bytes == 0; }));
  memory::SetLimit(place_, limit);
  memory::SetOutOfMemoryCallback(place_, {});
  EXPECT_TRUE(file.Has(cache.Get("0"), 0));
}

TEST_P(WeightCacheTest, AFileThatIsRewrittenInPlaceIsRefused) {
  for (const bool map : {false, true}) {
    const WeightFile file(2, kMiB);
    const WeightCache cache = file.Cache(place_, {.budget = 2 * kMiB, .map = map});
    cache.Get("0");
    std::fstream(file.path).seekp(kMiB / 2) << "changed";
    EXPECT_TRUE(Throws(kPreconditionNotMet, {"changed"}, [&] { cache.Get("1"); }));
    if (map && place_ == kCpu) {
      EXPECT_TRUE(Throws(kPreconditionNotMet, {"changed"}, [&] { cache.Get("0"); }));
    } else {
      EXPECT_TRUE(file.Has(cache.Get("0"), 0));
    }
  }
}

TEST_P(WeightCacheTest, SoIsOneThatIsRewrittenDuringTheRead) {
  const WeightFile file(1, kMiB);
  const WeightCache cache = file.Cache(place_, {.budget = kMiB});
  const FailingReads rewriting([&](std::size_t) {
    std::fstream(file.path).seekp(kMiB / 2) << "changed";
    return false;
  });
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"changed"}, [&] { cache.Get("0"); }));
}

TEST(WeightForkTest, AChildKeepsWhatItHoldsAndIsToldToMakeItsOwnCache) {
  SKIP_ON_SIMULATOR();
  const WeightFile file(2, 64);
  std::optional cache = file.Cache(kCpu, {.budget = 128});
  Tensor held = cache->Get("0");
  const pid_t child = fork();
  if (child == 0) {
    const bool is_right =
        file.Has(held, 0) && Throws(kPreconditionNotMet, {"forked"}, [&] { cache->Get("1"); });
    held = Tensor();
    cache.reset();
    _exit(is_right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(file.Has(cache->Get("1"), 1));
}

}  // namespace
}  // namespace paddle_lite::test
