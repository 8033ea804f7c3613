// Searching the table of dtypes, which is in platform/dtype.h.
#pragma once

#include <array>
#include <cstddef>

#include "platform/dtype.h"

namespace paddle_lite {

using dtype_detail::FactsOf;

inline constexpr auto kAllDTypes = [] {
  std::array<DType, dtype_detail::CountDTypes()> all = {};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

}  // namespace paddle_lite
