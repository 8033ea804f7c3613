// Copies that join tensors, or choose their slices by index. A call's tensors have one dtype and
// one place, and any strides. It runs on `stream`, by default that of the place's context.
//
// `indices` is int32 or int64, on that place, and has one dimension. An index is 0 or more. One
// that is out of range touches no other memory. On the host the call throws kOutOfRange and changes
// nothing. On a device the call does not wait, so reading its result throws that instead.
#pragma once

#include <optional>

#include "../../platform/export.h"
#include "../../platform/stream.h"
#include "../tensor/tensor.h"
#include "../tensor/tensor_list.h"

namespace paddle_lite {

// A contiguous tensor of all `tensors`, one after another along `dim`. Their other dimensions
// agree.
PADDLE_LITE_API Tensor Concat(const TensorList& tensors, int dim = 0,
                              const std::optional<Stream>& stream = {});

// A contiguous tensor whose slice i along `dim` is slice indices[i] of `source`.
PADDLE_LITE_API Tensor IndexSelect(const Tensor& source, const Tensor& indices, int dim = 0,
                                   const std::optional<Stream>& stream = {});

// Overwrites slice indices[i] of `destination` along `dim` with slice i of `source`, which may
// overlap it. If an index repeats, the last wins on the host, and on a device each element is from
// any of them.
PADDLE_LITE_API void IndexCopy(const Tensor& destination, const Tensor& indices,
                               const Tensor& source, int dim = 0,
                               const std::optional<Stream>& stream = {});

}  // namespace paddle_lite
