// The kernel that reads and writes all the ranks' buffers at once, through a multicast address. The
// caller puts a barrier before and after it. Only CUDA builds have it.
#pragma once

#include <cstddef>

#include "framework/kernels/cuda/collective.h"

namespace paddle_lite::kernels::gpu {

// The addresses and the size are multiples of this.
inline constexpr std::size_t kMulticastUnit = 4;

struct MulticastPlan {
  std::byte* to;
  const std::byte* from;
  std::size_t bytes;
  bool to_all;  // Whether `to` is a multicast address.
  // Whether `from` is one. The ranks' elements are then summed, in float32 and in the switch's
  // order.
  bool sums;
  DType dtype;  // For a sum: float32, float16 or bfloat16.
  // After a failed barrier nothing runs, since a rank's memory may have left the multicast object.
  const SignalStatus* status;
};

void Multicast(const MulticastPlan& plan, const Stream& stream);

// As LoadCollectiveKernels. False if the build has no code for sm_90 or later that the device runs.
bool LoadMulticastKernel(int device);

}  // namespace paddle_lite::kernels::gpu
