// Host memory from Wrap may lie at any address. The CPU's copy, fill and norm take it as it is.
// Every other kernel needs a copy.
#pragma once

#include "framework/tensor/storage/tensor_access.h"
#include "platform/internal.h"

namespace paddle_lite {

// Whether a pointer of the tensor's type may point at its elements. The tensor has memory. On a
// device, every tensor is aligned to the size of its elements.
inline bool IsAligned(const Tensor& tensor) {
  const std::uintptr_t first =
      Address(TensorAccess::StorageOf(tensor)->data()) + TensorAccess::OffsetOf(tensor);
  return (first & (HostAlignmentOf(tensor.dtype()) - 1)) == 0;
}

// Now or later: an Offloader can move a pool's storage to one.
inline bool MayBeOnDevice(const Storage& storage) {
  return is_gpu_place(storage.place()) || storage.pooled();
}

}  // namespace paddle_lite
