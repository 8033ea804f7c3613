// Searching the table of dtypes, which is in platform/dtype.h.
#pragma once

#include <array>
#include <cstddef>

#include "platform/dtype.h"

namespace paddle_lite {

using dtype_detail::FactsOf;

consteval std::size_t CountDTypes() {
  std::size_t count = 0;
  while (*FactsOf(static_cast<DType>(count)).name != '\0') ++count;
  return count;
}

inline constexpr auto kAllDTypes = [] {
  std::array<DType, CountDTypes()> all = {};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

}  // namespace paddle_lite
