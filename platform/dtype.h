#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>

#include "export.h"
#include "small_float.h"

namespace paddle_lite {

enum class DType : std::uint8_t {
  kBool,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kFloat8E4M3,
  kFloat8E5M2,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kFloat8E8M0,
  kFloat8E4M3FNUZ,
  kFloat8E5M2FNUZ,
  kFloat4E2M1x2,  // An element is one byte, which holds two values.
};

namespace dtype_detail {

struct Facts {
  std::size_t bytes;  // 1, 2, 4, 8 or 16.
  bool floating;
  const char* name;
  const char* other_names;       // That ParseDType takes, between spaces.
  const char* safetensors_name;  // Empty if the format lacks it.
  std::uint8_t dlpack_code;      // Its DLDataTypeCode.
  int nccl_type;                 // Its ncclDataType_t, or -1 if we do not send it as itself.
};

// The one table of the dtypes. As it is a switch, a dtype that lacks a row is a compiler warning.
constexpr Facts FactsOf(DType dtype) {
  using enum DType;
  // clang-format off
  switch (dtype) {
    case kBool:       return {1, false, "bool",          "",                             "BOOL",     6, -1};
    case kInt8:       return {1, false, "int8",          "i8",                           "I8",       0,  0};
    case kUInt8:      return {1, false, "uint8",         "u8",                           "U8",       1,  1};
    case kInt16:      return {2, false, "int16",         "i16",                          "I16",      0, -1};
    case kUInt16:     return {2, false, "uint16",        "u16",                          "U16",      1, -1};
    case kInt32:      return {4, false, "int32",         "i32",                          "I32",      0,  2};
    case kUInt32:     return {4, false, "uint32",        "u32",                          "U32",      1,  3};
    case kInt64:      return {8, false, "int64",         "i64",                          "I64",      0,  4};
    case kUInt64:     return {8, false, "uint64",        "u64",                          "U64",      1,  5};
    case kFloat8E4M3: return {1, true,  "float8_e4m3fn", "float8_e4m3 fp8_e4m3 f8_e4m3", "F8_E4M3", 10, -1};
    case kFloat8E5M2: return {1, true,  "float8_e5m2",   "fp8_e5m2 f8_e5m2",             "F8_E5M2", 12, -1};
    case kFloat16:    return {2, true,  "float16",       "fp16 f16 half",                "F16",      2,  6};
    case kBFloat16:   return {2, true,  "bfloat16",      "bf16",                         "BF16",     4, -1};
    case kFloat32:    return {4, true,  "float32",       "fp32 f32 float",               "F32",      2,  7};
    case kFloat64:    return {8, true,  "float64",       "fp64 f64 double",              "F64",      2,  8};

    case kComplex64:      return { 8, false, "complex64",        "cfloat",                   "C64",          5, -1};
    case kComplex128:     return {16, false, "complex128",       "cdouble",                  "",             5, -1};
    case kFloat8E8M0:     return { 1, true,  "float8_e8m0fnu",   "fp8_e8m0 f8_e8m0",         "F8_E8M0",     14, -1};
    case kFloat8E4M3FNUZ: return { 1, true,  "float8_e4m3fnuz",  "fp8_e4m3fnuz f8_e4m3fnuz", "F8_E4M3FNUZ", 11, -1};
    case kFloat8E5M2FNUZ: return { 1, true,  "float8_e5m2fnuz",  "fp8_e5m2fnuz f8_e5m2fnuz", "F8_E5M2FNUZ", 13, -1};
    case kFloat4E2M1x2:   return { 1, true,  "float4_e2m1fn_x2", "",                         "F4",          17, -1};
  }
  // clang-format on
  return {1, false, "", "", "", 0, -1};  // The value is no dtype.
}

constexpr std::size_t CountDTypes() {
  std::size_t count = 0;
  while (*FactsOf(static_cast<DType>(count)).name != '\0') ++count;
  return count;
}

// Two columns, packed into words at compile time. Kernels read them for each element, where a jump
// through the table would cost a GPU registers.
struct PackedFacts {
  std::uint64_t log2_bytes = 0;  // Three bits for each dtype.
  std::uint64_t floating = 0;    // One bit.
};

// Even a value that is no dtype gives a shift that is defined.
constexpr unsigned ShiftOf(DType dtype, unsigned bits) {
  return static_cast<unsigned>(dtype) * bits % 64;
}

constexpr PackedFacts Pack() {
  static_assert(3 * CountDTypes() <= 64);
  PackedFacts packed;
  for (std::size_t i = 0; i < CountDTypes(); ++i) {
    const Facts facts = FactsOf(static_cast<DType>(i));
    packed.log2_bytes |= static_cast<std::uint64_t>(std::countr_zero(facts.bytes)) << (3 * i);
    packed.floating |= static_cast<std::uint64_t>(facts.floating) << i;
  }
  return packed;
}

inline constexpr std::uint64_t kLog2Bytes = Pack().log2_bytes;
inline constexpr std::uint64_t kFloating = Pack().floating;

// std::complex<Part>, or a type like it. Naming it would take <complex>, which is slow to compile.
template <typename T, typename Part>
concept ComplexOf = std::is_same_v<typename T::value_type, Part> && sizeof(T) == 2 * sizeof(Part) &&
                    requires(const T& value) {
  value.real();
  value.imag();
};

}  // namespace dtype_detail

// Bytes an element.
constexpr std::size_t SizeOf(DType dtype) {
  return 1U << ((dtype_detail::kLog2Bytes >> dtype_detail::ShiftOf(dtype, 3)) & 7);
}

// Real floating point of any width, so not complex.
constexpr bool IsFloating(DType dtype) {
  return ((dtype_detail::kFloating >> dtype_detail::ShiftOf(dtype, 1)) & 1) != 0;
}

constexpr bool IsComplex(DType dtype) {
  return dtype == DType::kComplex64 || dtype == DType::kComplex128;
}

// The dtype whose elements have the C++ type T. Those of the complex ones are std::complex.
template <typename T>
constexpr DType DTypeOf() {
  using enum DType;
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return kBool;
  } else if constexpr (std::is_integral_v<U> && std::is_signed_v<U> && sizeof(U) <= 8) {
    return sizeof(U) == 1 ? kInt8 : sizeof(U) == 2 ? kInt16 : sizeof(U) == 4 ? kInt32 : kInt64;
  } else if constexpr (std::is_integral_v<U> && sizeof(U) <= 8) {
    return sizeof(U) == 1 ? kUInt8 : sizeof(U) == 2 ? kUInt16 : sizeof(U) == 4 ? kUInt32 : kUInt64;
  } else if constexpr (std::is_same_v<U, Float8E4M3>) {
    return kFloat8E4M3;
  } else if constexpr (std::is_same_v<U, Float8E5M2>) {
    return kFloat8E5M2;
  } else if constexpr (std::is_same_v<U, Float8E8M0>) {
    return kFloat8E8M0;
  } else if constexpr (std::is_same_v<U, Float8E4M3FNUZ>) {
    return kFloat8E4M3FNUZ;
  } else if constexpr (std::is_same_v<U, Float8E5M2FNUZ>) {
    return kFloat8E5M2FNUZ;
  } else if constexpr (dtype_detail::ComplexOf<U, float>) {
    return kComplex64;
  } else if constexpr (dtype_detail::ComplexOf<U, double>) {
    return kComplex128;
  } else if constexpr (std::is_same_v<U, Float16>) {
    return kFloat16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return kBFloat16;
  } else if constexpr (std::is_same_v<U, float>) {
    return kFloat32;
  } else {
    static_assert(std::is_same_v<U, double>, "paddle_lite has no dtype for this type");
    return kFloat64;
  }
}

// PyTorch's name: "bool", "int8", "uint8", ..., "float8_e4m3fn", "bfloat16", "float32",
// "complex64".
PADDLE_LITE_API std::string ToString(DType dtype);
PADDLE_LITE_API std::ostream& operator<<(std::ostream& out, DType dtype);

// Reads those names and the usual short forms ("bf16", "fp16", "f32", "half"), in any case.
PADDLE_LITE_API DType ParseDType(std::string_view text);

}  // namespace paddle_lite
