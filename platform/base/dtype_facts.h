// Searching the table of dtypes, which is in platform/dtype.h, and what each dtype can do.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "platform/dtype.h"

namespace paddle_lite {

using dtype_detail::FactsOf;

inline constexpr auto kAllDTypes = [] {
  std::array<DType, dtype_detail::CountDTypes()> all = {};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

inline constexpr std::size_t kWidestElement = SizeOf(DType::kComplex128);

// The dtype of a complex element's two parts. Any other dtype is its own.
constexpr DType PartOf(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// How many of PartOf(dtype) an element is.
constexpr int PartsIn(DType dtype) { return IsComplex(dtype) ? 2 : 1; }

// What an element's address is a multiple of, in host memory. On a device that is SizeOf.
constexpr std::size_t HostAlignmentOf(DType dtype) { return SizeOf(PartOf(dtype)); }

// Whether the dtype is for storing and copying, and takes part in no arithmetic.
constexpr bool IsStorageOnly(DType dtype) {
  return dtype == DType::kFloat8E8M0 || dtype == DType::kFloat8E4M3FNUZ ||
         dtype == DType::kFloat8E5M2FNUZ || dtype == DType::kFloat4E2M1x2;
}

// Whether a copy may go from one dtype to the other, which may be the same.
constexpr bool CanCast(DType to, DType from) {
  if (to == DType::kFloat4E2M1x2 || from == DType::kFloat4E2M1x2) return to == from;
  return IsComplex(to) || !IsComplex(from);
}

// Throws unless CanCast.
void CheckCast(DType to, DType from);

// The sentence that ends an error from arithmetic that would take float32, but not `dtype`.
const char* HowToGetFloat32(DType dtype);

// Throws if IsStorageOnly. `what` names the arithmetic, as the subject of a sentence.
void RefuseStorageOnly(std::string_view what, DType dtype);

}  // namespace paddle_lite
