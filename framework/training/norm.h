#pragma once

#include <optional>
#include <vector>

#include "../../platform/export.h"
#include "../distributed/process_group.h"
#include "../tensor/tensor.h"
#include "../tensor/tensor_list.h"

namespace paddle_lite {

struct NormOptions {
  // Any positive number, or infinity.
  double p = 2;
  // The norm also covers the tensors of these groups' other ranks, one group after another. All
  // those ranks make the call, even with no tensors, and get the same bits.
  std::vector<ProcessGroup> groups = {};
  // More tensors, which are the same on all those ranks. They count once, and each rank clips them.
  std::vector<Tensor> replicated = {};
  // By default, that of the place's context.
  std::optional<Stream> stream = std::nullopt;
};

// The p-norm of all the elements of `tensors` together, as a float32 scalar on `place`. They are on
// that place, of any strides, and floating or complex; a complex element counts as its modulus.
// With no elements the norm is 0. The same input gives the same bits on any number of threads. On a
// device the host does not wait.
PADDLE_LITE_API Tensor GlobalNorm(const TensorList& tensors, Place place,
                                  const NormOptions& options = {});

// Returns that norm, and multiplies the tensors by max_norm / (norm + 1e-6) if that is below 1. A
// norm that is not finite leaves them untouched. No two of them may share an element.
PADDLE_LITE_API Tensor ClipByGlobalNorm(const TensorList& tensors, double max_norm, Place place,
                                        const NormOptions& options = {});

}  // namespace paddle_lite
