#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "../../platform/dtype.h"

namespace paddle_lite {

// A number of any element type, held exactly. Numbers convert to it implicitly.
class Scalar {
 public:
  template <typename T>
  requires(!std::is_enum_v<T> && !std::is_same_v<T, Scalar> &&
           std::is_convertible_v<
               T, double>) constexpr Scalar(T value) {  // NOLINT(google-explicit-constructor)
    if constexpr (std::is_integral_v<T>) {
      dtype_ = std::is_signed_v<T> ? DType::kInt64 : DType::kUInt64;
      bits_ = static_cast<std::uint64_t>(+value);
    } else {
      bits_ = std::bit_cast<std::uint64_t>(static_cast<double>(value));
    }
  }

 private:
  friend struct ScalarAccess;

  DType dtype_ = DType::kFloat64;
  std::uint64_t bits_ = 0;
};

}  // namespace paddle_lite
