// Each width of unit, and the two kernels that serve graphs. tests/framework/ops/ has the layouts.
#include <numeric>

#include "framework/kernels/internal.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

TEST(IndexedKernel, MovesRowsOfEachWidth) {
  SKIP_WITHOUT(kGpu0);
  const Tensor rows = FromVector({2, 0}, kGpu0);
  for (const int width : {3, 6, 12, 24, 48}) {
    const std::vector<std::uint8_t> bytes = RandomBytes(3 * width, width);
    std::vector<std::uint8_t> expected(bytes.end() - width, bytes.end());
    expected.insert(expected.end(), bytes.begin(), bytes.begin() + width);
    const Tensor table = FromVector(bytes, kGpu0).Reshape({3, width});
    EXPECT_EQ(ToVector<std::uint8_t>(IndexSelect(table, rows)), expected) << width;
  }
}

TEST(IndexedKernel, AGraphForwardsTheFirstBadIndex) {
  SKIP_WITHOUT(kGpu0);
  const Tensor table = FromVector({7, 8, 9}, kGpu0);
  Tensor result;
  Graph::Capture(ContextStream(kGpu0), [&] {
    IndexSelect(table, table.Slice(0, 1));
    result = IndexSelect(table, table.Slice(1, 2));
  }).Launch();
  EXPECT_TRUE(Throws(ErrorCode::kOutOfRange, {"index 7 for a dimension of 3"},
                     [&] { result.item<int>(); }));
}

TEST(WriteWordsKernel, TakesMoreThanOneLaunchHolds) {
  SKIP_WITHOUT(kGpu0);
  std::vector<std::uint64_t> words(1200);
  std::iota(words.begin(), words.end(), std::uint64_t{1} << 40);
  const Tensor out = Zeros({1201}, DType::kUInt64, kGpu0);
  kernels::gpu::WriteWords(out.data<std::uint64_t>(), words, ContextStream(kGpu0));
  words.push_back(0);
  EXPECT_EQ(ToVector<std::uint64_t>(out), words);
}

}  // namespace
}  // namespace paddle_lite::test
