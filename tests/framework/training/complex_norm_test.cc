// Norms and clipping of complex tensors, whose elements count as their moduli.
#include <cmath>
#include <complex>

#include "tests/support/reference.h"

namespace paddle_lite::test {
namespace {

using enum DType;

class ComplexNorms : public OnEachBackend {
 protected:
  static constexpr std::array kEveryKindOfP = {2.0, 1.0, HUGE_VAL, 0.5, 3.0};

  static double Reference(const std::vector<Sample>& samples, double p) {
    Real sum = 0;
    for (const Sample& sample : samples) {
      const std::vector<Real> parts =
          ReferenceCast(sample.Before(), sample.tensor().dtype(), kComplex128);
      for (std::size_t i = 0; i < parts.size(); i += 2) {
        const Real modulus = std::hypot(parts[i], parts[i + 1]);
        sum = std::isinf(p) ? std::max(sum, modulus) : sum + std::pow(modulus, p);
      }
    }
    return static_cast<double>(std::isinf(p) ? sum : std::pow(sum, 1 / static_cast<Real>(p)));
  }

  static void ExpectClips(std::vector<Sample>& samples, double p, std::mt19937_64& random) {
    std::vector<Tensor> tensors;
    for (Sample& sample : samples) {
      sample.FillModerately(random);
      tensors.push_back(sample.tensor());
    }
    const double expected = Reference(samples, p);
    const double max_norm = 0.37 * expected;
    const auto norm = ClipByGlobalNorm(tensors, max_norm, place(), {.p = p}).item<float>();
    ASSERT_NEAR(norm, expected, 2e-7 * expected) << "p = " << p;
    const double factor = max_norm / (norm + 1e-6);
    for (const Sample& sample : samples) {
      std::vector<Real> scaled = sample.Before();
      for (Real& part : scaled) {
        if (sample.tensor().dtype() == kComplex128) {
          part = static_cast<double>(part) * factor;
        } else {
          part = static_cast<float>(part) * static_cast<float>(factor);
        }
      }
      ASSERT_TRUE(sample.After() == scaled) << sample.tensor().dtype() << sample.tensor().strides();
    }
  }

  template <typename Part>
  static float NormOf(const std::vector<std::complex<Part>>& values, double p) {
    return GlobalNorm({FromVector(values, place())}, place(), {.p = p}).template item<float>();
  }
};
INSTANTIATE_ON_EACH_BACKEND(ComplexNorms);

TEST_P(ComplexNorms, RandomListsMatchTheReferenceAndAreScaledOnce) {
  std::mt19937_64 random(1);
  constexpr std::array kMixed = {kComplex64, kComplex128, kFloat32};
  for (int round = 0; round < 30; ++round) {
    std::vector<Sample> samples;
    for (const std::size_t count = 1 + random() % 3; samples.size() < count;) {
      samples.emplace_back(RandomShape(random, 2500), kMixed[random() % 3], place(), random);
    }
    ExpectClips(samples, kEveryKindOfP[round % kEveryKindOfP.size()], random);
  }
}

TEST_P(ComplexNorms, OfNineDimensionsThatDoNotMerge) {
  std::mt19937_64 random(2);
  for (const DType dtype : {kComplex64, kComplex128}) {
    std::vector<Sample> samples;
    samples.emplace_back(Shape{2, 2, 2, 2, 2, 2, 2, 2, 2},
                         Shape{767, 383, 191, 95, 47, 23, 11, 5, 2}, 0, dtype, place(),
                         Bytes(1525 * SizeOf(dtype)));
    for (const double p : {1, 2}) ExpectClips(samples, p, random);
  }
}

TEST_P(ComplexNorms, AtTheEdgesOfTheRange) {
  for (const double p : kEveryKindOfP) {
    EXPECT_EQ(NormOf<float>({{0, 0}, {0x3p100F, -0x4p100F}}, p), 0x5p100F) << p;
    EXPECT_EQ(NormOf<float>({{0x3p-100F, 0x4p-100F}}, p), 0x5p-100F) << p;
    EXPECT_EQ(NormOf<double>({{0, 0}}, p), 0) << p;
    EXPECT_EQ(NormOf<float>({{1, 1}, {1, -INFINITY}}, p), INFINITY) << p;
    EXPECT_EQ(NormOf<double>({{INFINITY, INFINITY}, {1, 1}}, p), INFINITY) << p;
    EXPECT_TRUE(std::isnan(NormOf<float>({{1, NAN}, {INFINITY, 1}}, p))) << p;
    EXPECT_TRUE(std::isnan(NormOf<double>({{1, 1}, {INFINITY, NAN}}, p))) << p;
  }
  // The small element's parts cannot be squared in double, and its power is 0.01.
  EXPECT_NEAR(NormOf<double>({{1, 0}, {6e-201, 8e-201}}, 0.01), std::pow(1.01, 100), 1e-5);
}

}  // namespace
}  // namespace paddle_lite::test
