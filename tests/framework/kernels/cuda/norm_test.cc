#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <random>

#include "framework/kernels/cuda/kernels.h"
#include "tests/framework/kernels/cuda/array.h"

namespace paddle_lite::test {
namespace {

using enum DType;
using kernels::kInfinity;

constexpr DType kFloating[] = {kFloat8E4M3, kFloat8E5M2, kFloat16, kBFloat16, kFloat32, kFloat64};
constexpr double kOrders[] = {1, 2, kInfinity, 0.5, 3, 200};

class CudaNorm : public OnGpu {
 protected:
  Array& AddRandom(DType dtype, const Dims& dims, const Layout& layout = {}) {
    Array& array = arrays_.emplace_back(dtype, dims, layout);
    for (std::size_t i = 0; i < array.numel(); ++i) array.Set(i, normal_(random_));
    return array;
  }

  void Add(DType dtype, const std::vector<double>& values) {
    Array& array = arrays_.emplace_back(dtype, Dims{std::ssize(values)});
    for (std::size_t i = 0; i < values.size(); ++i) array.Set(i, values[i]);
  }

  void AddEveryLayout(DType dtype) {
    AddRandom(dtype, {1});
    AddRandom(dtype, {64});
    AddRandom(dtype, {2999}, {.offset = 1});
    AddRandom(dtype, {300}, {.step = 3});
    AddRandom(dtype, {3, 5, 32}, {.pad = 16});
    AddRandom(dtype, {5, 7, 9}, {.order = {1, 2, 0}, .pad = 1, .flipped = 1});
  }

  std::vector<kernels::Elements> Upload() {
    std::vector<kernels::Elements> tensors;
    tensors.reserve(arrays_.size());
    for (Array& array : arrays_) tensors.push_back(array.ElementsOnDevice());
    return tensors;
  }

  float Norm(double p) {
    Array result(kFloat32, {1});
    auto* on_device = static_cast<float*>(result.OnDevice().data);
    kernels::gpu::Norm(Upload(), p, on_device, stream());
    float norm = 0;
    memory::Copy(kCpu, &norm, kGpu0, on_device, sizeof(norm));
    return norm;
  }

  void ExpectAccurate(double p) {
    std::vector<long double> magnitudes;
    for (const Array& array : arrays_) {
      for (std::size_t i = 0; i < array.numel(); ++i) magnitudes.push_back(std::abs(array.Get(i)));
    }
    const long double largest = std::ranges::max(magnitudes);
    long double sum = 0;
    for (const long double x : magnitudes) sum += std::pow(static_cast<double>(x / largest), p);
    const auto expected = static_cast<double>(largest * std::pow(sum, 1 / p));
    EXPECT_NEAR(Norm(p), expected, 2e-7 * expected) << "p = " << p;
  }

  void ExpectClips(float norm, double max_norm, double factor) {
    Array given(kFloat32, {1});
    given.Set(0, norm);
    kernels::gpu::Clip(Upload(), static_cast<float*>(given.OnDevice().data), max_norm, stream());
    for (Array& array : arrays_) {
      for (std::size_t i = 0; i < array.numel() && factor != 1; ++i) {
        const double value = array.Get(i);
        array.Set(i, array.dtype() == kFloat64
                         ? value * factor
                         : static_cast<float>(value) * static_cast<float>(factor));
      }
      EXPECT_TRUE(array.MatchesDevice()) << array.dtype();
    }
  }

  std::deque<Array> arrays_;
  std::mt19937 random_{1};
  std::normal_distribution<double> normal_;
};

TEST_F(CudaNorm, OfNothingAndOfZeros) {
  for (const double p : kOrders) EXPECT_EQ(Norm(p), 0);
  ExpectClips(5, 1, 1);
  Add(kFloat32, std::vector<double>(1000));
  for (const double p : kOrders) EXPECT_EQ(Norm(p), 0);
  ExpectClips(0, 1, 1);
}

TEST_F(CudaNorm, OfEachDTypeInEveryLayout) {
  for (const DType dtype : kFloating) {
    SCOPED_TRACE(dtype);
    arrays_.clear();
    AddEveryLayout(dtype);
    for (const double p : kOrders) ExpectAccurate(p);
  }
}

TEST_F(CudaNorm, OfMoreTensorsThanTheParametersHoldInOneLaunch) {
  for (int round = 0; round < 4; ++round) {
    for (const DType dtype : kFloating) AddEveryLayout(dtype);
  }
  AddRandom(kBFloat16, {2, 5, 32}, {.far = true});
  const CudaCalls launches("cudaLaunchKernel");
  ExpectAccurate(2);
  ExpectClips(8, 2, 2 / (8 + 1e-6));
  launches.Expect(3);
  EXPECT_EQ(Norm(2), Norm(2));
}

TEST_F(CudaNorm, OfAComplexBroadcastBesideARealTensor) {
  constexpr float kParts[] = {3, -4};
  Array& array = arrays_.emplace_back(kComplex64, Dims{4, 9}, Layout{.repeated = 0});
  for (std::size_t i = 0; i < array.numel(); ++i)
    std::memcpy(array.HostElement(i), kParts, sizeof(kParts));
  EXPECT_EQ(Norm(2), 30);
  Add(kFloat16, {-2});
  EXPECT_EQ(Norm(1), 182);
  EXPECT_EQ(Norm(kInfinity), 5);
}

TEST_F(CudaNorm, KeepsSmallTermsBesideALargeOne) {
  Array& array = arrays_.emplace_back(kFloat32, Dims{(1 << 20) + 1});
  for (std::size_t i = 0; i < array.numel(); ++i) array.SetBits(i, 0x3F800000);
  array.Set(0, 4096);
  EXPECT_NEAR(Norm(2), 1024 * std::sqrt(17.0), 2e-7 * 1024 * std::sqrt(17.0));
}

TEST_F(CudaNorm, NeitherOverflowsNorUnderflows) {
  Add(kFloat16, {600, 800});
  EXPECT_EQ(Norm(2), 1000);
  for (const DType dtype : {kBFloat16, kFloat32, kFloat64}) {
    for (const double scale : {1e20, 1e-30, 1e-22, 1e36}) {
      SCOPED_TRACE(scale);
      arrays_.clear();
      Add(dtype, {3 * scale, -4 * scale, 0, scale, 0, 0, 0, scale});
      for (const double p : kOrders) ExpectAccurate(p);
    }
  }
}

TEST_F(CudaNorm, NaNOutranksInfinityWhichOutranksTheRest) {
  for (const DType dtype : {kFloat8E5M2, kFloat32, kFloat64}) {
    arrays_.clear();
    Array& array = AddRandom(dtype, {1201});
    array.Set(700, -kInfinity);
    for (const double p : kOrders) EXPECT_EQ(Norm(p), kInfinity) << dtype << ", p = " << p;
    for (const std::size_t at : {0, 701, 1200}) {
      array.Set(at, NAN);
      for (const double p : kOrders) EXPECT_TRUE(std::isnan(Norm(p))) << dtype << ", p = " << p;
      array.Set(at, 1);
    }
  }
}

TEST_F(CudaNorm, ClipsOnlyAFiniteNormAboveTheLimit) {
  for (const DType dtype : kFloating) AddEveryLayout(dtype);
  ExpectClips(3, 1, 1 / (3 + 1e-6));
  arrays_.emplace_back(kFloat16, Dims{4096});  // Its NaNs would not survive a multiplication by 1.
  for (const float norm : {0.5F, INFINITY, NAN}) ExpectClips(norm, 1, 1);
}

TEST_F(CudaNorm, WaitsForNothing) {
  SKIP_WITHOUT_SIMULATOR();
  for (int i = 0; i < 200; ++i) Add(kFloat32, {3, 4});
  const std::vector<kernels::Elements> tensors = Upload();
  Array result(kFloat32, {1});
  auto* norm = static_cast<float*>(result.OnDevice().data);
  EXPECT_FALSE(Stalled(stream()).Blocks([&] {
    kernels::gpu::Norm(tensors, 1, norm, stream());
    kernels::gpu::Clip(tensors, norm, 1, stream());
  }));
  result.Set(0, 1400);
  EXPECT_TRUE(result.MatchesDevice());
}

}  // namespace
}  // namespace paddle_lite::test
