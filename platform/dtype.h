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
};

namespace dtype_detail {

struct Facts {
  std::size_t bytes;  // 1, 2, 4 or 8.
  bool floating;
  const char* name;
  const char* other_names;  // That ParseDType takes, between spaces.
  const char* safetensors_name;
  std::uint8_t dlpack_code;  // Its DLDataTypeCode.
  int nccl_type;             // Its ncclDataType_t, or -1 if we do not send it as itself.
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
  std::uint64_t log2_bytes = 0;  // Two bits for each dtype.
  std::uint64_t floating = 0;    // One bit.
};

inline constexpr unsigned kSlots = 32;
// Even a value that is no dtype gives a shift that is defined.
constexpr unsigned SlotOf(DType dtype) { return static_cast<unsigned>(dtype) % kSlots; }

constexpr PackedFacts Pack() {
  static_assert(CountDTypes() <= kSlots);
  PackedFacts packed;
  for (std::size_t i = 0; i < CountDTypes(); ++i) {
    const Facts facts = FactsOf(static_cast<DType>(i));
    packed.log2_bytes |= static_cast<std::uint64_t>(std::countr_zero(facts.bytes)) << (2 * i);
    packed.floating |= static_cast<std::uint64_t>(facts.floating) << i;
  }
  return packed;
}

inline constexpr std::uint64_t kLog2Bytes = Pack().log2_bytes;
inline constexpr std::uint64_t kFloating = Pack().floating;

}  // namespace dtype_detail

// Bytes an element.
constexpr std::size_t SizeOf(DType dtype) {
  return 1U << ((dtype_detail::kLog2Bytes >> (2 * dtype_detail::SlotOf(dtype))) & 3);
}

constexpr bool IsFloating(DType dtype) {
  return ((dtype_detail::kFloating >> dtype_detail::SlotOf(dtype)) & 1) != 0;
}

// The dtype whose elements have the C++ type T.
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

// "bool", "int8", "uint8", ..., "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32".
PADDLE_LITE_API std::string ToString(DType dtype);
PADDLE_LITE_API std::ostream& operator<<(std::ostream& out, DType dtype);

// Reads those names and the usual short forms ("bf16", "fp16", "f32", "half"), in any case.
PADDLE_LITE_API DType ParseDType(std::string_view text);

}  // namespace paddle_lite
