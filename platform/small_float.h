// The 16-bit and 8-bit floating-point element types. They store and convert; arithmetic on them
// happens in float. In device code, compile with --expt-relaxed-constexpr.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace paddle_lite {
namespace small_float_detail {

// A float that rounds as `value` would: where it is inexact, its last bit is set.
template <typename Number>
constexpr float RoundToOdd(Number value) {
  if constexpr (std::is_same_v<Number, float> || sizeof(Number) <= 2) {
    return static_cast<float>(value);
  } else if constexpr (std::is_integral_v<Number> && sizeof(Number) == 8) {
    const auto nearest = static_cast<double>(value);
    const bool exact = (value & 0x7FF) == 0 || (nearest < 0x1p53 && nearest > -0x1p53);
    return RoundToOdd(exact ? nearest : static_cast<double>((value & ~Number{0x7FF}) | 0x800));
  } else {
    const auto exact = static_cast<double>(value);
    const auto nearest = static_cast<float>(exact);
    const auto bits = std::bit_cast<std::uint32_t>(nearest);
    if (!(nearest < exact || nearest > exact)) return nearest;
    const bool went_outwards = (nearest > exact) == (exact > 0);
    return std::bit_cast<float>((went_outwards ? bits - 1 : bits) | 1);
  }
}

// The same for a floating-point value. An integer goes to the nearest float, as in PyTorch.
template <typename Number>
constexpr float RoundFloatingToOdd(Number value) {
  return std::is_integral_v<Number> ? static_cast<float>(value) : RoundToOdd(value);
}

}  // namespace small_float_detail

// A sign, `kExponent` bits of exponent and `kMantissa` bits of mantissa. Name it by its aliases.
template <typename Bits, int kExponent, int kMantissa, bool kHasInfinity>
class SmallFloat {
 public:
  SmallFloat() = default;

  // Rounds to nearest even. Past the largest finite value the result is
  // infinity, or that value for a type that has no infinity.
  template <typename Number>
  requires std::is_arithmetic_v<Number>
  constexpr explicit SmallFloat(Number value)
      : bits_(Round(small_float_detail::RoundToOdd(value))) {}
  template <typename Number>
  requires std::is_arithmetic_v<Number>
  constexpr SmallFloat& operator=(Number value) {
    bits_ = SmallFloat(value).bits_;
    return *this;
  }

  static constexpr SmallFloat FromBits(Bits bits) {
    SmallFloat result{};
    result.bits_ = bits;
    return result;
  }
  constexpr Bits bits() const { return bits_; }

  // Exact.
  constexpr operator float() const {  // NOLINT(google-explicit-constructor)
    const std::uint32_t sign = static_cast<std::uint32_t>(bits_ >> kSignBit) << 31;
    const std::uint32_t magnitude = bits_ & kNaN;
    std::uint32_t as_float = magnitude << kDropped;
    if constexpr (kExponent < 8) {
      if (magnitude >= kOverflow) {
        as_float |= kFloatInfinity;
      } else if (magnitude >> kMantissa == 0) {
        as_float = std::bit_cast<std::uint32_t>(std::bit_cast<float>(kSubnormalBase + magnitude) -
                                                std::bit_cast<float>(kSubnormalBase));
      } else {
        as_float += kRebias;
      }
    }
    return std::bit_cast<float>(sign | as_float);
  }

 private:
  template <typename>
  friend struct SmallFloatFormat;
  friend struct std::numeric_limits<SmallFloat>;

  static constexpr int kSignBit = kExponent + kMantissa;
  static constexpr int kDropped = 23 - kMantissa;
  static constexpr std::uint32_t kNaN = (1U << kSignBit) - 1;
  static constexpr std::uint32_t kOverflow = kHasInfinity ? kNaN >> kMantissa << kMantissa : kNaN;
  static constexpr std::uint32_t kMost = kHasInfinity ? kOverflow : kOverflow - 1;
  static constexpr std::uint32_t kFloatInfinity = 0x7F800000;
  static constexpr std::uint32_t kRebias = (128U - (1U << (kExponent - 1))) << 23;
  // The float whose last mantissa bit is worth this type's least subnormal. Adding it to a small
  // value makes the hardware do the rounding.
  static constexpr std::uint32_t kSubnormalBase = kRebias + ((kDropped + 1U) << 23);

  static constexpr Bits Round(float value) {
    const auto as_float = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = as_float & 0x7FFFFFFF;
    std::uint32_t narrow = kNaN;
    if (kExponent < 8 && magnitude < kRebias + (1U << 23)) {
      narrow = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) +
                                            std::bit_cast<float>(kSubnormalBase)) -
               kSubnormalBase;
    } else if (magnitude <= kFloatInfinity) {
      const std::uint32_t odd = magnitude >> kDropped & 1;
      narrow = (magnitude - kRebias + (1U << (kDropped - 1)) - 1 + odd) >> kDropped;
      if (narrow > kMost) narrow = kMost;
    }
    return static_cast<Bits>(as_float >> 31 << kSignBit | narrow);
  }

  Bits bits_;
};

using Float16 = SmallFloat<std::uint16_t, 5, 10, true>;
using BFloat16 = SmallFloat<std::uint16_t, 8, 7, true>;
using Float8E4M3 = SmallFloat<std::uint8_t, 4, 3, false>;  // The "fn" variant: at most 448.
using Float8E5M2 = SmallFloat<std::uint8_t, 5, 2, true>;

// A float8 of the "fnuz" variant, which has no infinity, and whose one NaN takes the place of
// negative zero. Name it by its aliases.
template <int kExponent>
class Float8Fnuz {
 public:
  Float8Fnuz() = default;

  // Rounds to nearest even. Past the largest value the result is NaN.
  template <typename Number>
  requires std::is_arithmetic_v<Number>
  constexpr explicit Float8Fnuz(Number value)
      : bits_(Round(small_float_detail::RoundFloatingToOdd(value))) {}
  template <typename Number>
  requires std::is_arithmetic_v<Number>
  constexpr Float8Fnuz& operator=(Number value) {
    bits_ = Float8Fnuz(value).bits_;
    return *this;
  }

  static constexpr Float8Fnuz FromBits(std::uint8_t bits) {
    Float8Fnuz result{};
    result.bits_ = bits;
    return result;
  }
  constexpr std::uint8_t bits() const { return bits_; }

  // Exact.
  constexpr operator float() const {  // NOLINT(google-explicit-constructor)
    if (bits_ == kSign) return std::numeric_limits<float>::quiet_NaN();
    const std::uint32_t magnitude = bits_ & ~kSign;
    const float value = magnitude >> kMantissa == 0
                            ? std::bit_cast<float>(kSubnormalBase + magnitude) -
                                  std::bit_cast<float>(kSubnormalBase)
                            : std::bit_cast<float>((magnitude << kDropped) + kRebias);
    return (bits_ & kSign) != 0 ? -value : value;
  }

 private:
  // As in SmallFloat, but the exponent's bias is one more.
  static constexpr int kMantissa = 7 - kExponent;
  static constexpr int kDropped = 23 - kMantissa;
  static constexpr std::uint32_t kSign = 0x80;  // Alone, it is the NaN.
  static constexpr std::uint32_t kRebias = (127U - (1U << (kExponent - 1))) << 23;
  static constexpr std::uint32_t kSubnormalBase = kRebias + ((kDropped + 1U) << 23);

  static constexpr std::uint8_t Round(float value) {
    const auto as_float = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = as_float & 0x7FFFFFFF;
    std::uint32_t narrow = 0;
    if (magnitude < kRebias + (1U << 23)) {
      narrow = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) +
                                            std::bit_cast<float>(kSubnormalBase)) -
               kSubnormalBase;
    } else {
      const std::uint32_t odd = magnitude >> kDropped & 1;
      narrow = (magnitude - kRebias + (1U << (kDropped - 1)) - 1 + odd) >> kDropped;
    }
    if (narrow >= kSign) return kSign;
    return static_cast<std::uint8_t>(narrow == 0 ? 0 : as_float >> 31 << 7 | narrow);
  }

  std::uint8_t bits_;
};

using Float8E4M3FNUZ = Float8Fnuz<4>;  // At most 240.
using Float8E5M2FNUZ = Float8Fnuz<5>;  // At most 57344.

// The scale of a block of quantised values: a power of two from 2^-127 to 2^127, or NaN.
class Float8E8M0 {
 public:
  Float8E8M0() = default;

  // Rounds to the nearest power of two, with ties upwards. The sign is dropped, zero
  // gives the least value, and past the largest the result is NaN.
  template <typename Number>
  requires std::is_arithmetic_v<Number>
  constexpr explicit Float8E8M0(Number value)
      : bits_(Round(small_float_detail::RoundFloatingToOdd(value))) {}
  template <typename Number>
  requires std::is_arithmetic_v<Number>
  constexpr Float8E8M0& operator=(Number value) {
    bits_ = Float8E8M0(value).bits_;
    return *this;
  }

  static constexpr Float8E8M0 FromBits(std::uint8_t bits) {
    Float8E8M0 result{};
    result.bits_ = bits;
    return result;
  }
  constexpr std::uint8_t bits() const { return bits_; }

  // Exact.
  constexpr operator float() const {  // NOLINT(google-explicit-constructor)
    if (bits_ == kNaN) return std::numeric_limits<float>::quiet_NaN();
    return std::bit_cast<float>(bits_ == 0 ? kHalf : std::uint32_t{bits_} << 23);
  }

 private:
  static constexpr std::uint32_t kNaN = 0xFF;
  // The first bit of a float's mantissa. Alone, it is 2^-127.
  static constexpr std::uint32_t kHalf = 1U << 22;

  static constexpr std::uint8_t Round(float value) {
    const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(value) & 0x7FFFFFFF;
    if (magnitude < kHalf + kHalf / 2) return 0;  // Nearer to 2^-127 than to 2^-126.
    const std::uint32_t exponent = (magnitude + kHalf) >> 23;
    return static_cast<std::uint8_t>(exponent < kNaN ? exponent : kNaN);
  }

  std::uint8_t bits_;
};

}  // namespace paddle_lite

// The members that are not given here are float's.
template <typename Bits, int kExponent, int kMantissa, bool kHasInfinity>
// NOLINTNEXTLINE(bugprone-std-namespace-modification): it depends on a type of ours.
struct std::numeric_limits<paddle_lite::SmallFloat<Bits, kExponent, kMantissa, kHasInfinity>>
    : std::numeric_limits<float> {
 private:
  using T = paddle_lite::SmallFloat<Bits, kExponent, kMantissa, kHasInfinity>;
  static constexpr int kBias = (1 << (kExponent - 1)) - 1;
  static constexpr double kLog10Of2 = 0.30102999566398120;

 public:
  // NOLINTBEGIN(readability-identifier-naming): the standard names these.
  static constexpr bool is_iec559 = kExponent == 5 && kMantissa == 10;
  static constexpr bool has_infinity = kHasInfinity;
  static constexpr bool has_signaling_NaN = kHasInfinity;
  static constexpr int digits = kMantissa + 1;
  static constexpr int digits10 = static_cast<int>(kMantissa * kLog10Of2);
  static constexpr int max_digits10 = static_cast<int>(digits * kLog10Of2) + 2;
  static constexpr int min_exponent = 2 - kBias;
  static constexpr int min_exponent10 = static_cast<int>((min_exponent - 1) * kLog10Of2);
  static constexpr int max_exponent = kHasInfinity ? kBias + 1 : kBias + 2;
  static constexpr int max_exponent10 = static_cast<int>(max_exponent * kLog10Of2);

  static constexpr T min() noexcept { return T::FromBits(1U << kMantissa); }
  static constexpr T max() noexcept { return T::FromBits(T::kOverflow - 1); }
  static constexpr T lowest() noexcept { return T::FromBits(1U << T::kSignBit | max().bits()); }
  static constexpr T denorm_min() noexcept { return T::FromBits(1); }
  static constexpr T epsilon() noexcept { return T::FromBits((kBias - kMantissa) << kMantissa); }
  static constexpr T round_error() noexcept { return T::FromBits((kBias - 1) << kMantissa); }
  // What infinity converts to: max(), for a type that has none.
  static constexpr T infinity() noexcept { return T::FromBits(T::kMost); }
  static constexpr T quiet_NaN() noexcept { return T::FromBits(T::kNaN); }
  static constexpr T signaling_NaN() noexcept { return T::FromBits(T::kOverflow | 1); }
  // NOLINTEND(readability-identifier-naming)
};
