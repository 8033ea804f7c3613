// How many elements a thread can move in one instruction.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "framework/kernels/convert.h"
#include "framework/kernels/strided.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::gpu {

// The elements in 16 bytes of the plan's wider dtype.
inline std::int64_t PackSize(const CopyPlan& plan) {
  return 16 / std::max(SizeOf(plan.dst_dtype), SizeOf(plan.src_dtype));
}

// The most elements, up to PackSize, that are contiguous and aligned throughout on both sides.
inline std::int64_t WidestUnit(const CopyPlan& plan) {
  const int last = plan.rank - 1;
  if (plan.dst_strides[last] != 1 || plan.src_strides[last] != 1) return 1;
  std::int64_t multiples = PackSize(plan) | plan.dims[last] |
                           Address(plan.dst) / SizeOf(plan.dst_dtype) |
                           Address(plan.src) / SizeOf(plan.src_dtype);
  for (int d = 0; d < last; ++d) multiples |= plan.dst_strides[d] | plan.src_strides[d];
  return multiples & -multiples;
}

// Calls visit(T{}), for a type T of `bytes` bytes that moves in one instruction.
template <typename Visit>
void VisitUnit(std::size_t bytes, Visit visit) {
  if (bytes == 16) return visit(uint4{});
  VisitUnsigned(bytes, visit);
}

}  // namespace paddle_lite::kernels::gpu
