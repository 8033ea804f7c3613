#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "framework/kernels/cpu/cast.h"
#include "framework/kernels/cuda/kernels.h"
#include "tests/framework/kernels/cuda/array.h"

namespace paddle_lite::test {
namespace {

using enum DType;

constexpr DType kOfEachWidth[] = {kBool, kFloat16, kFloat32, kFloat64};
constexpr DType kHot[] = {kFloat8E4M3, kFloat8E5M2, kFloat16, kBFloat16, kFloat32};
// Those that an Array can model, which come first.
constexpr int kDTypes = static_cast<int>(kFloat64) + 1;

// One pair for each way to move single elements.
constexpr std::pair<DType, DType> kPairs[] = {{kBool, kBool},        {kFloat16, kFloat16},
                                              {kFloat32, kFloat32},  {kFloat64, kFloat64},
                                              {kBFloat16, kFloat32}, {kInt16, kFloat64}};

class CudaCopy : public OnGpu {
 protected:
  static testing::AssertionResult Copies(Array& dst, Array& src) {
    kernels::gpu::Copy(kernels::PlanCopy(dst.dims(), dst.OnDevice(), src.OnDevice()), stream());
    const bool same = dst.dtype() == src.dtype();
    for (std::size_t i = 0; i < dst.numel(); ++i) {
      dst.SetBits(i, same ? src.Bits(i) : ConvertBits(dst.dtype(), src.dtype(), src.Bits(i)));
    }
    return dst.MatchesDevice(same) << ", from " << src.dtype() << " to " << dst.dtype() << " in "
                                   << testing::PrintToString(dst.dims());
  }

  static testing::AssertionResult Copies(const Dims& dims, DType to, const Layout& dst_layout,
                                         DType from, const Layout& src_layout) {
    Array dst(to, dims, dst_layout);
    Array src(from, dims, src_layout);
    return Copies(dst, src);
  }

  static testing::AssertionResult Fills(DType dtype, const Dims& dims, const Layout& layout) {
    constexpr std::uint64_t kBits = 0x8877665544332211;
    Array array(dtype, dims, layout);
    kernels::gpu::Fill(array.ElementsOnDevice(), kBits, stream());
    for (std::size_t i = 0; i < array.numel(); ++i) array.SetBits(i, kBits);
    return array.MatchesDevice() << ", in " << dtype << " " << testing::PrintToString(dims);
  }
};

TEST_F(CudaCopy, EveryPairOfDTypesAtTheEdgesOfTheirRanges) {
  std::vector<double> edges = {0,     0.5,   1.5,   448,  464,   465,  57344,    61439,
                               61440, 65504, 65520, 1e-7, 1e-40, 1e39, INFINITY, NAN};
  for (const int bits : {7, 8, 15, 16, 24, 31, 32, 63, 64}) {
    for (const double nudge : {-1.0, -0.5, 0.0, 1.0}) edges.push_back(std::ldexp(1, bits) + nudge);
  }
  for (int from = 0; from < kDTypes; ++from) {
    Array src(static_cast<DType>(from), {301});
    for (std::size_t i = 0; i < 2 * edges.size(); ++i) src.Set(i, edges[i / 2] * (i % 2 ? -1 : 1));
    for (int to = 0; to < kDTypes; ++to) {
      Array dst(static_cast<DType>(to), src.dims());
      EXPECT_TRUE(Copies(dst, src));
    }
  }
}

TEST_F(CudaCopy, HotCastsOfEveryNarrowBitPattern) {
  for (const DType from : kHot) {
    Array src(from, {SizeOf(from) == 1 ? 256 : 65536});
    // For float32: every bfloat16, and with it the ties of the narrower types and their neighbours.
    constexpr std::uint64_t kLow[] = {0, 0, 0, 1, 0x1000, 0x8000, 0xFFFF};
    for (std::size_t i = 0; i < src.numel(); ++i) {
      src.SetBits(i, from == kFloat32 ? i << 16 | kLow[i % std::size(kLow)] : i);
    }
    for (const DType to : kHot) {
      Array dst(to, src.dims());
      EXPECT_TRUE(Copies(dst, src));
    }
  }
}

TEST_F(CudaCopy, LongRunsWithUnalignedEnds) {
  for (const auto& [to, from] : kPairs) {
    EXPECT_TRUE(Copies({70001}, to, {.offset = 3}, from, {.offset = 3}));
  }
  // More than one pass of the grid, since the two sides are never aligned together.
  EXPECT_TRUE(Copies({120001}, kUInt8, {.offset = 1}, kUInt8, {}));
  EXPECT_TRUE(Copies({70000}, kFloat16, {}, kFloat32, {.offset = 1}));
  EXPECT_TRUE(Fills(kInt16, {70001}, {.offset = 5}));
}

TEST_F(CudaCopy, RowsOfEveryAlignmentNearAndFar) {
  for (const bool far : {false, true}) {
    for (const std::int64_t pad : {1, 2, 4, 8, 16}) {
      const Layout padded = {.pad = pad, .far = far};
      EXPECT_TRUE(Copies({2, 5, 48}, kUInt8, padded, kUInt8, {}));
      EXPECT_TRUE(Copies({2, 5, 48}, kFloat16, {}, kFloat32, padded));
      EXPECT_TRUE(Copies({2, 5, 48}, kInt64, {}, kInt8, padded));
      for (const DType dtype : kOfEachWidth) EXPECT_TRUE(Fills(dtype, {2, 5, 48}, padded));
    }
  }
}

TEST_F(CudaCopy, ComplexAndStorageCastsNearAndFar) {
  for (const auto& [to, from] : {std::pair{kComplex64, kComplex128},
                                 {kComplex128, kComplex64},
                                 {kComplex128, kInt8},
                                 {kFloat8E5M2FNUZ, kFloat8E4M3FNUZ}}) {
    for (const bool far : {false, true}) {
      Array dst(to, {2, 5, 7}, {.pad = 1, .far = far});
      Array src(from, dst.dims());
      // Without their top exponent bits, no part is a NaN, whose bits a cast need not keep.
      for (std::size_t i = 0; i < src.numel() && IsComplex(from); ++i) {
        for (std::size_t at = 3; at < SizeOf(from); at += 4) src.HostElement(i)[at] &= 0xBF;
      }
      kernels::gpu::Copy(kernels::PlanCopy(dst.dims(), dst.OnDevice(), src.OnDevice()), stream());
      for (std::size_t i = 0; i < dst.numel(); ++i) {
        kernels::cpu::FindCast(to, from)(dst.HostElement(i), src.HostElement(i), 1);
      }
      EXPECT_TRUE(dst.MatchesDevice()) << ", from " << from << " to " << to;
    }
  }
}

TEST_F(CudaCopy, Transposes) {
  const Layout turned = {.order = {0, 2, 1}};
  for (const auto& [to, from] : kPairs) {
    for (const Dims& dims : {Dims{2, 70, 131}, {2, 1500, 3}, {2, 3, 1500}, {3, 17, 300}}) {
      EXPECT_TRUE(Copies(dims, to, {.pad = 1}, from, turned));
    }
    EXPECT_TRUE(Copies({2, 65, 33}, to, {.far = true}, from, {.order = {0, 2, 1}, .flipped = 2}));
    EXPECT_TRUE(Copies({2, 33, 65}, to, {}, from, {.order = {0, 2, 1}, .far = true}));
  }
  // More tiles than blocks, in a batch of two dimensions.
  EXPECT_TRUE(Copies({11, 32, 10, 33}, kInt8, {}, kInt8, {.order = {2, 0, 3, 1}}));
}

TEST_F(CudaCopy, RandomShapesStridesAndDTypes) {
  std::mt19937 random(1);
  const auto below = [&](std::size_t end) { return static_cast<int>(random() % end); };
  for (int round = 0; round < 300; ++round) {
    Dims dims(1 + below(kernels::kMaxDims));
    for (std::int64_t& size : dims) size = 1 + below(dims.size() <= 2 ? 80 : 30 / dims.size());
    const auto layout = [&] {
      Layout made = {.order = std::vector<int>(dims.size()),
                     .step = 1 + below(4) / 3,
                     .pad = below(2) * below(5),
                     .offset = below(2) * below(9),
                     .flipped = below(3 * dims.size())};
      std::iota(made.order.begin(), made.order.end(), 0);
      if (below(2) == 0) std::ranges::shuffle(made.order, random);
      return made;
    };
    const Layout dst = layout();
    Layout src = layout();
    src.repeated = below(4 * dims.size());
    const auto to = static_cast<DType>(below(kDTypes));
    const auto from = below(2) == 0 ? to : static_cast<DType>(below(kDTypes));
    ASSERT_TRUE(Copies(dims, to, dst, from, src)) << ", in round " << round;
    ASSERT_TRUE(Fills(to, dims, dst)) << ", in round " << round;
  }
}

TEST_F(CudaCopy, ALaunchReportsItsOwnErrorAndNotTheApplications) {
  SKIP_WITHOUT_SIMULATOR();
  Array array(kInt32, {10});
  const kernels::Elements elements = array.ElementsOnDevice();
  EXPECT_EQ(cudaSetDevice(-1), cudaErrorInvalidDevice);
  kernels::gpu::Fill(elements, 0, stream());
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);

  cuda_sim::FailNth("cudaLaunchKernel", 1, cudaErrorUnknown);
  EXPECT_TRUE(Throws(ErrorCode::kExternal, {"cudaLaunchKernel", "cuda:0"},
                     [&] { kernels::gpu::Fill(elements, 0, stream()); }));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(CudaCopy, RunsOnTheStreamsDevice) {
  SKIP_WITHOUT(kGpu1);
  Array array(kInt32, {10}, {}, kGpu1);
  kernels::gpu::Fill(array.ElementsOnDevice(), 7, ContextStream(kGpu1));
  for (std::size_t i = 0; i < array.numel(); ++i) array.SetBits(i, 7);
  EXPECT_TRUE(array.MatchesDevice());
}

}  // namespace
}  // namespace paddle_lite::test
