// The ways in which one tensor's elements get into another. The two have the same dims and at least
// one element, and do not overlap.
#pragma once

#include "framework/tensor/tensor.h"

namespace paddle_lite {

// Whether one kernel reaches both. The host's take pinned memory as they do the CPU's.
inline bool OnSameSide(Place a, Place b) {
  return a == b || (!is_gpu_place(a) && !is_gpu_place(b));
}

// Picks among a plain copy, a kernel, and a plain copy with a kernel on either side of it.
// `blocking` says that the caller waits for the stream next.
void QueueCopy(const Tensor& dst, const Tensor& src, const Stream& stream, bool blocking);

}  // namespace paddle_lite
