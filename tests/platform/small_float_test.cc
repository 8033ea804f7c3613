#include <cmath>
#include <limits>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

// Each format as its specification gives it.
template <typename Type, int kExponentBits, int kMantissaBits, bool kInfinite>
struct Format {
  using T = Type;
  static constexpr unsigned kLeastNormal = 1U << kMantissaBits;
  static constexpr unsigned kSign = 1U << (kExponentBits + kMantissaBits);
  static constexpr unsigned kLargest = kInfinite ? kSign - 1 - (1U << kMantissaBits) : kSign - 2;

  // It carries on past kLargest as if there were no special values.
  static double Magnitude(unsigned bits) {
    const int bias = (1 << (kExponentBits - 1)) - 1;
    const int exponent = static_cast<int>(bits >> kMantissaBits);
    const double fraction = std::ldexp(bits % (1U << kMantissaBits), -kMantissaBits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  }
  static bool IsInfinity(unsigned bits) { return kInfinite && bits == kLargest + 1; }
};

template <typename F>
class SmallFloats : public testing::Test {};
using Formats = testing::Types<Format<Float16, 5, 10, true>, Format<BFloat16, 8, 7, true>,
                               Format<Float8E4M3, 4, 3, false>, Format<Float8E5M2, 5, 2, true>>;
TYPED_TEST_SUITE(SmallFloats, Formats, );

TYPED_TEST(SmallFloats, EveryBitPatternWidensExactlyAndComesBack) {
  using F = TypeParam;
  for (unsigned bits = 0; bits < 2 * F::kSign; ++bits) {
    const float value = F::T::FromBits(bits);
    const unsigned magnitude = bits % F::kSign;
    ASSERT_EQ(std::signbit(value), bits >= F::kSign);
    if (magnitude > F::kLargest && !F::IsInfinity(magnitude)) {
      ASSERT_TRUE(std::isnan(value) && std::isnan(static_cast<float>(typename F::T(value))))
          << bits;
      continue;
    }
    ASSERT_EQ(std::abs(value), F::IsInfinity(magnitude) ? INFINITY : F::Magnitude(magnitude));
    ASSERT_EQ(typename F::T(value).bits(), bits);
  }
}

TYPED_TEST(SmallFloats, RoundsToNearestEvenAroundEveryMidpoint) {
  using F = TypeParam;
  using T = typename F::T;
  for (unsigned low = 0; low < F::kLargest; ++low) {
    const double middle = (F::Magnitude(low) + F::Magnitude(low + 1)) / 2;
    const auto narrow = static_cast<float>(middle);
    ASSERT_EQ(T(narrow).bits(), low + low % 2);
    ASSERT_EQ(T(std::nextafter(narrow, 0.0F)).bits(), low);
    ASSERT_EQ(T(std::nextafter(narrow, INFINITY)).bits(), low + 1);
    // Rounding a double to float first would land on the midpoint.
    ASSERT_EQ(T(std::nextafter(middle, 0.0)).bits(), low);
    ASSERT_EQ(T(-std::nextafter(middle, HUGE_VAL)).bits(), F::kSign + low + 1);
  }
}

TYPED_TEST(SmallFloats, NumericLimitsFollowFromTheFormat) {
  using F = TypeParam;
  using T = typename F::T;
  using Limits = std::numeric_limits<const T>;
  const double largest = F::Magnitude(F::kLargest);
  const double least_normal = F::Magnitude(F::kLeastNormal);
  const double epsilon = F::Magnitude(T(1).bits() + 1U) - 1;
  const int digits = 1 - std::ilogb(epsilon);

  EXPECT_EQ(Limits::max(), largest);
  EXPECT_EQ(Limits::lowest(), -largest);
  EXPECT_EQ(Limits::min(), least_normal);
  EXPECT_EQ(Limits::denorm_min(), F::Magnitude(1));
  EXPECT_EQ(Limits::epsilon(), epsilon);
  EXPECT_EQ(Limits::round_error(), 0.5);
  EXPECT_EQ(Limits::has_infinity, F::IsInfinity(F::kLargest + 1));
  EXPECT_EQ(Limits::infinity(), Limits::has_infinity ? HUGE_VAL : largest);
  EXPECT_TRUE(std::isnan(static_cast<float>(Limits::quiet_NaN())));
  EXPECT_TRUE(std::isnan(static_cast<float>(Limits::signaling_NaN())));
  const unsigned quiet_bit = F::kLeastNormal / 2;
  EXPECT_NE(Limits::quiet_NaN().bits() & quiet_bit, 0U);
  EXPECT_EQ((Limits::signaling_NaN().bits() & quiet_bit) == 0, Limits::has_signaling_NaN);

  EXPECT_EQ(Limits::digits, digits);
  EXPECT_EQ(Limits::digits10, std::floor((digits - 1) * std::log10(2)));
  EXPECT_EQ(Limits::max_digits10, std::ceil(1 + digits * std::log10(2)));
  EXPECT_EQ(Limits::min_exponent, std::ilogb(least_normal) + 1);
  EXPECT_EQ(Limits::max_exponent, std::ilogb(largest) + 1);
  EXPECT_EQ(Limits::min_exponent10, std::ceil(std::log10(least_normal)));
  EXPECT_EQ(Limits::max_exponent10, std::floor(std::log10(largest)));

  EXPECT_TRUE(Limits::is_specialized && Limits::is_signed && Limits::is_bounded);
  EXPECT_TRUE(Limits::has_quiet_NaN);
  EXPECT_FALSE(Limits::is_integer || Limits::is_exact || Limits::is_modulo || Limits::traps);
  EXPECT_EQ(Limits::radix, 2);
  EXPECT_EQ(Limits::has_denorm, std::denorm_present);
  EXPECT_EQ(Limits::round_style, std::round_to_nearest);
  EXPECT_EQ(Limits::is_iec559, (std::is_same_v<T, Float16>));
}

TEST(SmallFloat, NumericLimitsAreConstantsAndMatchTorchFinfo) {
  constexpr float kLargestHalf = std::numeric_limits<Float16>::max();
  EXPECT_EQ(kLargestHalf, 65504);
  EXPECT_EQ(std::numeric_limits<Float16>::epsilon(), 0x1p-10F);
  EXPECT_EQ(std::numeric_limits<BFloat16>::max(), 0x1.FEp127F);
  EXPECT_EQ(std::numeric_limits<Float8E4M3>::lowest(), -448);
  EXPECT_EQ(std::numeric_limits<Float8E5M2>::max(), 57344);
}

TEST(SmallFloat, OutOfRange) {
  EXPECT_EQ(Float16(65519.9F), 65504);
  EXPECT_EQ(Float16(65520), INFINITY);
  EXPECT_EQ(BFloat16(-1e300), -INFINITY);
  EXPECT_EQ(Float8E5M2(61440), INFINITY);
  EXPECT_EQ(Float8E4M3(465), 448);
  EXPECT_EQ(Float8E4M3(-INFINITY), -448);
  EXPECT_EQ(Float16(1e-300).bits(), 0);
}

TEST(SmallFloat, WideIntegersRoundOnce) {
  const std::int64_t midpoint = (std::int64_t{1} << 62) + (std::int64_t{1} << 54);
  EXPECT_EQ(BFloat16(midpoint), 0x1p62F);
  EXPECT_EQ(BFloat16(midpoint + 1), 0x1.02p62F);
  EXPECT_EQ(BFloat16(-midpoint - 1), -0x1.02p62F);
  EXPECT_EQ(BFloat16(-midpoint + 1), -0x1p62F);
  EXPECT_EQ(BFloat16((1 << 30) + (1 << 22) + 1), 0x1.02p30F);
}

}  // namespace
}  // namespace paddle_lite::test
