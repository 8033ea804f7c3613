// What a cast means, for the CPU and for devices alike. docs/tensors.md states the rules.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "platform/dtype.h"
#include "platform/internal.h"

namespace paddle_lite::kernels {

// A bool as memory holds it. A file may hold any byte there, and reading that as bool is undefined.
enum class Bool : std::uint8_t {};

// The layout of std::complex, in a type that device code can use.
template <typename Part>
struct Complex {
  Part real;
  Part imaginary;
};

template <typename T>
inline constexpr bool kIsComplex = false;
template <typename Part>
inline constexpr bool kIsComplex<Complex<Part>> = true;

template <typename To, typename From>
constexpr To Convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsComplex<To>) {
    using Part = decltype(To::real);
    if constexpr (kIsComplex<From>) {
      return {Convert<Part>(value.real), Convert<Part>(value.imaginary)};
    } else {
      return {Convert<Part>(value), 0};
    }
  } else if constexpr (std::is_same_v<From, Bool>) {
    return Convert<To>(static_cast<std::uint8_t>(value != Bool{0}));
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return Convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return static_cast<Bool>(value != 0);
  } else if constexpr (std::is_same_v<To, std::uint8_t> && std::is_floating_point_v<From>) {
    return static_cast<To>(Convert<std::int64_t>(value));  // It wraps, as PyTorch's does.
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr To kLeast = std::numeric_limits<To>::min();
    constexpr To kMost = std::numeric_limits<To>::max();
    if (value >= static_cast<From>(kMost)) return kMost;
    if (value > static_cast<From>(kLeast)) return static_cast<To>(value);
    return value <= static_cast<From>(kLeast) ? kLeast : To{0};  // What is left is NaN.
  } else {
    return static_cast<To>(value);
  }
}

// Returns visit(T{}), for the element type T of a floating dtype that has arithmetic. It has no
// default, so that the compiler points here for a new dtype.
template <typename Visit>
constexpr decltype(auto) VisitFloating(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::kFloat8E4M3:
      return visit(Float8E4M3{});
    case DType::kFloat8E5M2:
      return visit(Float8E5M2{});
    case DType::kFloat16:
      return visit(Float16{});
    case DType::kBFloat16:
      return visit(BFloat16{});
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
    case DType::kBool:
    case DType::kInt8:
    case DType::kUInt8:
    case DType::kInt16:
    case DType::kUInt16:
    case DType::kInt32:
    case DType::kUInt32:
    case DType::kInt64:
    case DType::kUInt64:
    case DType::kComplex64:
    case DType::kComplex128:
    case DType::kFloat8E8M0:
    case DType::kFloat8E4M3FNUZ:
    case DType::kFloat8E5M2FNUZ:
    case DType::kFloat4E2M1x2:
      break;
  }
  return visit(double{});
}

// Whether VisitDType takes the dtype.
constexpr bool HasRealArithmetic(DType dtype) { return !IsComplex(dtype) && !IsStorageOnly(dtype); }

// The same for any dtype that HasRealArithmetic.
template <typename Visit>
constexpr decltype(auto) VisitDType(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::kBool:
      return visit(Bool{});
    case DType::kInt8:
      return visit(std::int8_t{});
    case DType::kUInt8:
      return visit(std::uint8_t{});
    case DType::kInt16:
      return visit(std::int16_t{});
    case DType::kUInt16:
      return visit(std::uint16_t{});
    case DType::kInt32:
      return visit(std::int32_t{});
    case DType::kUInt32:
      return visit(std::uint32_t{});
    case DType::kInt64:
      return visit(std::int64_t{});
    case DType::kUInt64:
      return visit(std::uint64_t{});
    case DType::kFloat8E4M3:
    case DType::kFloat8E5M2:
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kFloat32:
    case DType::kFloat64:
    case DType::kComplex64:
    case DType::kComplex128:
    case DType::kFloat8E8M0:
    case DType::kFloat8E4M3FNUZ:
    case DType::kFloat8E5M2FNUZ:
    case DType::kFloat4E2M1x2:
      break;
  }
  return VisitFloating(dtype, visit);
}

// The same for a float8 dtype that IsStorageOnly.
template <typename Visit>
constexpr decltype(auto) VisitStorageFloat8(DType dtype, Visit&& visit) {
  if (dtype == DType::kFloat8E4M3FNUZ) return visit(Float8E4M3FNUZ{});
  if (dtype == DType::kFloat8E5M2FNUZ) return visit(Float8E5M2FNUZ{});
  return visit(Float8E8M0{});
}

// The same for a complex dtype.
template <typename Visit>
constexpr decltype(auto) VisitComplex(DType dtype, Visit&& visit) {
  if (dtype == DType::kComplex64) return visit(Complex<float>{});
  return visit(Complex<double>{});
}

// The same for any dtype but float4, which has no element type.
template <typename Visit>
constexpr decltype(auto) VisitCastable(DType dtype, Visit&& visit) {
  if (IsComplex(dtype)) return VisitComplex(dtype, visit);
  if (IsStorageOnly(dtype)) return VisitStorageFloat8(dtype, visit);
  return VisitDType(dtype, visit);
}

// Returns visit(T{}), for the unsigned integer T of `width` bytes, which is at most 8.
template <typename Visit>
constexpr decltype(auto) VisitUnsigned(std::size_t width, Visit&& visit) {
  if (width == 1) return visit(std::uint8_t{});
  if (width == 2) return visit(std::uint16_t{});
  if (width == 4) return visit(std::uint32_t{});
  return visit(std::uint64_t{});
}

struct Bits128 {
  std::uint64_t low;
  std::uint64_t high;
};

// The same for the width of any dtype. T is Bits128 where no integer is wide enough.
template <typename Visit>
constexpr decltype(auto) VisitWidth(std::size_t width, Visit&& visit) {
  if (width == sizeof(Bits128)) return visit(Bits128{});
  return VisitUnsigned(width, visit);
}

}  // namespace paddle_lite::kernels
