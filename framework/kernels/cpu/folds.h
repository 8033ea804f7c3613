// What each Fold does to two numbers.
#pragma once

#include <cstdint>
#include <type_traits>

#include "framework/kernels/reduction.h"

namespace paddle_lite::kernels::cpu {

template <Fold kFold, typename T>
[[gnu::always_inline]] inline T Combine(T total, T next) {
  // Unsigned and at least an int, so that it wraps.
  using Wrapping = std::conditional_t<sizeof(T) <= 4, std::uint32_t, std::uint64_t>;
  using Number = std::conditional_t<std::is_integral_v<T>, Wrapping, T>;
  const auto a = static_cast<Number>(total);  // NOLINT(bugprone-signed-char-misuse)
  const auto b = static_cast<Number>(next);   // NOLINT(bugprone-signed-char-misuse)
  if constexpr (kFold == Fold::kSum) {
    return static_cast<T>(a + b);
  } else if constexpr (kFold == Fold::kProduct) {
    return static_cast<T>(a * b);
  } else if constexpr (kFold == Fold::kAnd) {
    return static_cast<T>(a & b);
  } else if constexpr (kFold == Fold::kOr) {
    return static_cast<T>(a | b);
  } else if constexpr (kFold == Fold::kXor) {
    return static_cast<T>(a ^ b);
  } else {
    const bool better = kFold == Fold::kMin ? next < total : next > total;
    const bool is_nan = next != next;  // NOLINT(misc-redundant-expression)
    return better || is_nan ? next : total;
  }
}

template <Fold kFold>
using KnownFold = std::integral_constant<Fold, kFold>;

// Returns visit(KnownFold) for a fold that elements of T have. An average is first a sum.
template <typename T, typename Visit>
auto VisitFold(Fold fold, const Visit& visit) {
  if (fold == Fold::kMin) return visit(KnownFold<Fold::kMin>());
  if (fold == Fold::kMax) return visit(KnownFold<Fold::kMax>());
  if (fold == Fold::kProduct) return visit(KnownFold<Fold::kProduct>());
  if constexpr (std::is_integral_v<T>) {
    if (fold == Fold::kAnd) return visit(KnownFold<Fold::kAnd>());
    if (fold == Fold::kOr) return visit(KnownFold<Fold::kOr>());
    if (fold == Fold::kXor) return visit(KnownFold<Fold::kXor>());
  }
  return visit(KnownFold<Fold::kSum>());
}

}  // namespace paddle_lite::kernels::cpu
