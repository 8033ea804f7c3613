#pragma once

#include <cstdint>

#include "platform/small_float.h"

namespace paddle_lite {

// The constants of a SmallFloat's conversions, for vector code.
template <typename T>
struct SmallFloatFormat {
  using Bits = decltype(T().bits());
  static constexpr int kSignBit = T::kSignBit;
  static constexpr int kDropped = T::kDropped;
  static constexpr std::int32_t kNaN = T::kNaN;
  static constexpr std::int32_t kOverflow = T::kOverflow;
  static constexpr std::int32_t kMost = T::kMost;
  static constexpr std::int32_t kFloatInfinity = T::kFloatInfinity;
  static constexpr std::int32_t kRebias = T::kRebias;
  static constexpr std::int32_t kSubnormalBase = T::kSubnormalBase;
};

}  // namespace paddle_lite
