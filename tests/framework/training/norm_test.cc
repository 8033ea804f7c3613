#include <cmath>
#include <list>

#include "framework/kernels/cpu/kernels.h"
#include "tests/support/reference.h"

namespace paddle_lite::test {
namespace {

using enum DType;
using Floats = std::vector<float>;
constexpr std::array kPowers = {2.0, 1.0, HUGE_VAL, 0.5, 3.0, 40.0};

// Yields its tensors once, each a temporary.
class OnePass {
 public:
  OnePass(int count, Place place) : left_(count), place_(place) {}
  OnePass(const OnePass&) = delete;

  struct Iterator {
    OnePass* range;
    Tensor operator*() const { return Full({1}, 2, kFloat32, range->place_); }
    void operator++() const { --range->left_; }
    bool operator!=(std::default_sentinel_t) const { return range->left_ > 0; }
  };
  Iterator begin() { return {this}; }
  static std::default_sentinel_t end() { return {}; }

 private:
  int left_;
  Place place_;
};

class Norms : public OnEachBackend {
 protected:
  static Tensor Of(const Floats& values, DType dtype = kFloat32) {
    return FromVector(values, kCpu).To(place(), dtype);
  }
  static float Norm(const TensorList& tensors, double p = 2) {
    return GlobalNorm(tensors, place(), {.p = p}).item<float>();
  }
  static std::vector<Sample> RandomSamples(std::mt19937_64& random, std::vector<Tensor>& tensors) {
    std::vector<Sample> samples;
    for (std::size_t count = random() % 6; samples.size() < count;) {
      samples.emplace_back(RandomShape(random, 2000), FloatingDTypes()[random() % 6], place(),
                           random);
      samples.back().FillModerately(random);
      tensors.push_back(samples.back().tensor());
    }
    return samples;
  }
  static Real Reference(const std::vector<Sample>& samples, double p) {
    Real sum = 0;
    for (const Sample& sample : samples) {
      for (const Real value : sample.Before()) {
        const auto magnitude = static_cast<double>(std::abs(value));
        sum = std::isinf(p) ? std::max<Real>(sum, magnitude) : sum + std::pow(magnitude, p);
      }
    }
    return std::isinf(p) ? sum : std::pow(sum, 1 / static_cast<Real>(p));
  }
};
INSTANTIATE_ON_EACH_BACKEND(Norms);

TEST_P(Norms, RandomListsMatchTheReference) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 60; ++round) {
    std::vector<Tensor> tensors;
    const std::vector<Sample> samples = RandomSamples(random, tensors);
    const double p = kPowers[round % kPowers.size()];
    const auto expected = static_cast<double>(Reference(samples, p));
    ASSERT_NEAR(Norm(tensors, p), expected, 2e-7 * expected) << "p " << p << ", round " << round;
  }
}

TEST_P(Norms, ClippingScalesEveryElementOnce) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 30; ++round) {
    std::vector<Tensor> tensors;
    const std::vector<Sample> samples = RandomSamples(random, tensors);
    const auto expected = static_cast<double>(Reference(samples, 2));
    const double max_norm = expected * (round % 5 == 0 ? 1.5 : 0.37);
    const float norm =
        ClipByGlobalNorm(tensors, max_norm, place(), {.stream = Stream(place())}).item<float>();
    ASSERT_NEAR(norm, expected, 2e-7 * expected);
    const double factor = std::min(1.0, max_norm / (norm + 1e-6));
    for (const Sample& sample : samples) {
      const DType dtype = sample.tensor().dtype();
      std::vector<Real> scaled = sample.Before();
      for (Real& value : scaled) {
        const Real product = dtype == kFloat64
                                 ? static_cast<Real>(static_cast<double>(value) * factor)
                                 : static_cast<float>(value) * static_cast<float>(factor);
        value = ReferenceCast(product, kFloat64, dtype);
      }
      ASSERT_TRUE(sample.After() == scaled) << dtype << " in round " << round;
    }
  }
}

TEST_P(Norms, NothingContributesZero) {
  const Tensor none = Empty({0, 3}, kFloat16, place());
  for (const double p : kPowers) {
    EXPECT_EQ(Norm({}, p), 0);
    EXPECT_EQ(Norm({none, Of({0, 0})}, p), 0);
  }
  EXPECT_EQ(Norm({Of({3, 4}), none}), 5);
  EXPECT_EQ(Norm({none, Of({3, -4})}, HUGE_VAL), 4);
  const Tensor norm = GlobalNorm({none}, place());
  EXPECT_TRUE(norm.place() == place() && norm.dtype() == kFloat32 && norm.rank() == 0);
}

TEST_P(Norms, NoIntermediateLeavesItsRange) {
  EXPECT_EQ(Norm({Of({600, 800}, kFloat16)}), 1000);
  EXPECT_FLOAT_EQ(Norm({Of({3e20, 4e20})}), 5e20);
  EXPECT_FLOAT_EQ(Norm({Of({3e-30, 4e-30})}), 5e-30);
  EXPECT_FLOAT_EQ(Norm({Of({0x3p100, 0x4p100}, kBFloat16)}), 0x5p100);
  for (const float value : {1e30F, 1e-30F, 1e-42F}) {
    EXPECT_FLOAT_EQ(Norm({Of({value}), Of({-value, 0})}, 100), value * std::pow(2, 0.01));
    EXPECT_FLOAT_EQ(Norm({Of({value / 2, value})}, 1e300), value);
  }
  const Tensor far_apart = FromVector<double>({1e-310, 1}, place());
  EXPECT_FLOAT_EQ(Norm({far_apart}, 0.01), std::pow(1 + std::pow(1e-310, 0.01), 100));
}

TEST_P(Norms, SmallValuesAreNotLostBehindALargeOne) {
  Floats values((1 << 20) + 1, 1);
  values[0] = 4096;
  const double expected = 1024 * std::sqrt(17.0);
  EXPECT_NEAR(Norm({Of(values)}), expected, 2e-7 * expected);
}

TEST_P(Norms, NonFiniteValuesComeThroughAndNothingIsClipped) {
  for (const double p : kPowers) {
    for (const DType dtype : {kFloat8E5M2, kFloat16, kBFloat16, kFloat32, kFloat64}) {
      for (const int at : {0, 37, 66}) {
        Floats values(67, 2);
        values[at] = NAN;
        const Tensor infinite = Of({1, -INFINITY}, dtype);
        EXPECT_TRUE(std::isnan(Norm({infinite, Of(values, dtype), infinite}, p))) << p << dtype;
      }
    }
    for (const float bad : {INFINITY, NAN}) {
      const Tensor gradient = Of({3, 4});
      const float norm =
          ClipByGlobalNorm({gradient, Of({bad})}, 1, place(), {.p = p}).item<float>();
      EXPECT_TRUE(Same(std::abs(norm), bad));
      EXPECT_EQ(ToVector<float>(gradient), Floats({3, 4}));
    }
  }
  const Tensor zeros = Of({0, 0});
  EXPECT_EQ(ClipByGlobalNorm({zeros}, 1, place()).item<float>(), 0);
  EXPECT_EQ(ToVector<float>(zeros), Floats({0, 0}));
}

TEST_P(Norms, TakesAnyRange) {
  EXPECT_EQ(Norm(OnePass(9, place())), 6);
  EXPECT_EQ(Norm(OnePass(2500, place())), 100);
  EXPECT_EQ(Norm(std::list{Of({3}), Of({4})}), 5);
  const Tensor array[] = {Of({5}), Of({12})};
  EXPECT_EQ(Norm(array), 13);
}

TEST_P(Norms, RefusesByPosition) {
  const Tensor good = Of({3, 4});
  const auto clip = [&](const Tensor& other) {
    return [&] { ClipByGlobalNorm({good, other}, 1, place()); };
  };
  EXPECT_TRUE(
      Throws(ErrorCode::kInvalidArgument, {"position 1", "HostView()"}, clip(good.To(kPinned))));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"position 1 is int32"}, clip(good.To(kInt32))));
  EXPECT_TRUE(Throws(ErrorCode::kPreconditionNotMet, {"position 1"}, clip(Tensor())));
  EXPECT_TRUE(
      Throws(ErrorCode::kInvalidArgument, {"positions 0 and 1", "tied"}, clip(good.Slice(1, 2))));
  if (is_gpu_place(place())) {
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"position 1 is on cpu", "cuda:0"},
                       clip(good.To(kCpu))));
  }
  for (const double p : {0.0, -1.0, std::nan("")}) {
    EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"positive"}, [&] { Norm({good}, p); }));
  }
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"max_norm"},
                     [&] { ClipByGlobalNorm({good}, -1, place()); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"HostView()"}, [] { GlobalNorm({}, kPinned); }));
  EXPECT_EQ(ToVector<float>(good), Floats({3, 4}));
}

TEST_P(Norms, ColumnsOfOneMatrixClipTogether) {
  const Tensor matrix = Full({2, 2}, 4, kFloat32, place());
  ClipByGlobalNorm({matrix.Slice(0, 1, 1), matrix.Slice(1, 2, 1)}, 2, place());
  for (const float value : ToVector<float>(matrix)) EXPECT_NEAR(value, 1, 1e-6);
}

TEST(Norm, OnADeviceTheHostDoesNotWait) {
  SKIP_WITHOUT_SIMULATOR();
  for (const int count : {1, 400}) {
    std::vector<Tensor> gradients(count);
    for (Tensor& gradient : gradients) gradient = Full({4}, 1, kFloat32, kGpu0);
    const Stalled stalled(ContextStream(kGpu0));
    Tensor norm;
    EXPECT_FALSE(stalled.Blocks([&] { norm = ClipByGlobalNorm(gradients, 1, kGpu0); }));
    EXPECT_EQ(norm.item<float>(), 2 * std::sqrt(count));
  }
}

TEST(Norm, OfAGpt2OfElementsIsExactOnAnyThreadCount) {
  SKIP_ON_SIMULATOR();
  const std::int64_t rows = kSanitized ? 4 : 124;
  const Tensor tensor = Empty({rows, 1'000'000}, kFloat32, kCpu);
  std::uint32_t state = 1;
  double total = 0;
  float* next = tensor.data<float>();
  for (std::int64_t row = 0; row < rows; ++row) {
    double sum = 0;
    for (const float* end = next + 1'000'000; next != end; ++next) {
      state = state * 1664525 + 1013904223;
      *next = static_cast<float>(static_cast<std::int32_t>(state)) * 1e-11F;
      sum += static_cast<double>(*next) * *next;
    }
    total += sum;
  }
  const float first = GlobalNorm({tensor}, kCpu).item<float>();
  EXPECT_NEAR(first, std::sqrt(total), 2e-7 * std::sqrt(total));
  RecordProperty("relative_error", testing::PrintToString(first / std::sqrt(total) - 1));

  // Before its last rounding too, where a changed order of summing would show.
  const kernels::cpu::FlatTensor elements = {tensor.data<float>(), tensor.numel(), kFloat32};
  const double sum = kernels::cpu::Norm({&elements, 1}, 2).sum;
  for (const char* threads : {"1", "3", "7"}) {
    SetFlag("paddle_num_threads", threads);
    EXPECT_EQ(kernels::cpu::Norm({&elements, 1}, 2).sum, sum);
  }
}

}  // namespace
}  // namespace paddle_lite::test
