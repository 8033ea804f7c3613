// Clipping checks that no two of its tensors share an element. Comparing two allocates, so the
// allocations count the comparisons.
#include <cmath>
#include <random>
#include <set>

#include "tests/growth/heap.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

Tensor Ones(const Shape& dims) { return Full(dims, 1, DType::kFloat32, kCpu); }

// Each of these cuts a tensor into about side * side views.

std::vector<Tensor> Columns(int side) {
  const Tensor matrix = Ones({4, side * side});
  std::vector<Tensor> views;
  views.reserve(matrix.dims()[1]);
  for (int j = 0; j < side * side; ++j) views.push_back(matrix.Slice(j, j + 1, 1));
  return views;
}

std::vector<Tensor> ColumnsOfATriangle(int side) {
  const Tensor matrix = Empty({side * side + 1, side * side}, DType::kFloat8E5M2, kCpu);
  std::vector<Tensor> views;
  for (int j = 0; j < side * side; ++j) {
    views.push_back(matrix.Slice(j, j + 1, 1).Slice(j, matrix.dims()[0]));
    views.back().Fill(1);
  }
  return views;
}

std::vector<Tensor> ColumnsOfHeads(int side) {
  const Tensor batch = Ones({2, side, 2, side});
  std::vector<Tensor> views;
  for (int i = 0; i < side; ++i) {
    for (int j = 0; j < side; ++j) views.push_back(batch.Slice(i, i + 1, 1).Slice(j, j + 1, 3));
  }
  return views;
}

std::vector<Tensor> TilesBesideOneTallColumn(int side) {
  const Tensor matrix = Ones({std::int64_t{2} * side, side + 1});
  std::vector<Tensor> views = {matrix.Slice(side, side + 1, 1)};
  for (int i = 0; i < 2 * side; i += 2) {
    for (int j = 0; j < side; ++j) views.push_back(matrix.Slice(i, i + 2).Slice(j, j + 1, 1));
  }
  return views;
}

TEST(ClipGrowth, InterleavedViewsTakeLinearWork) {
  for (const auto cut : {Columns, ColumnsOfATriangle, ColumnsOfHeads, TilesBesideOneTallColumn}) {
    const auto work_for_each_view = [&](int side) {
      const std::vector<Tensor> views = cut(side);
      double elements = 0;
      for (const Tensor& view : views) elements += static_cast<double>(view.numel());
      const std::int64_t before = HeapAllocations();
      const Tensor norm = ClipByGlobalNorm(views, 1, kCpu);
      const auto work = static_cast<double>(HeapAllocations() - before);
      EXPECT_FLOAT_EQ(norm.item<float>(), std::sqrt(elements));
      return work / static_cast<double>(views.size());
    };
    const double among_few = work_for_each_view(6);
    EXPECT_LE(work_for_each_view(24), 1.25 * among_few);
  }
}

TEST(ClipGrowth, RefusesExactlyTheViewsThatShareAByte) {
  constexpr std::int64_t kBytes = 1024;
  const Tensor memory = Zeros({kBytes}, DType::kUInt8, kCpu);
  std::mt19937 random(1);
  const auto draw = [&](int least, int most) {
    return std::uniform_int_distribution<std::int64_t>(least, most)(random);
  };
  int refused = 0;
  constexpr int kRounds = 1000;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<Tensor> views;
    std::set<std::int64_t> bytes;
    bool shared = false;
    const std::int64_t row = 4 * draw(5, 8);
    for (std::int64_t count = draw(2, 8); count > 0; --count) {
      const DType dtype = draw(0, 1) == 0 ? DType::kFloat16 : DType::kFloat32;
      const auto width = static_cast<std::int64_t>(SizeOf(dtype));
      const Shape dims = {draw(1, 4), draw(1, 3)};
      const std::int64_t direction = draw(0, 3) == 0 ? -1 : 1;
      const Shape strides = {direction * draw(1, 2) * row / width, draw(1, 2)};
      const std::int64_t start = kBytes / 4 + width * draw(0, 160 / static_cast<int>(width));
      views.push_back(
          Wrap(memory.data<std::uint8_t>() + start, dims, dtype, kCpu, {.strides = strides}));
      for (std::int64_t i = 0; i < dims[0] * dims[1] * width; ++i) {
        const std::int64_t element = i / width;
        const std::int64_t offset = element / dims[1] * strides[0] + element % dims[1] * strides[1];
        if (!bytes.insert(start + offset * width + i % width).second) shared = true;
      }
    }
    const auto clip = [&] { ClipByGlobalNorm(views, 1, kCpu); };
    if (shared) {
      ++refused;
      ASSERT_TRUE(Throws(ErrorCode::kInvalidArgument, {"share memory"}, clip)) << round;
    } else {
      ASSERT_NO_THROW(clip()) << round;
    }
  }
  EXPECT_GT(refused, kRounds / 10);
  EXPECT_LT(refused, kRounds - kRounds / 10);
}

}  // namespace
}  // namespace paddle_lite::test
