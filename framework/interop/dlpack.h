// Sharing tensors with other frameworks through DLPack, without a copy. The two structs come from
// the application's own dlpack.h, which may be included before or after this header.
#pragma once

#include <optional>

#include "../../platform/export.h"
#include "../../platform/stream.h"
#include "../tensor/tensor.h"

struct DLManagedTensor;           // Before DLPack 1.0.
struct DLManagedTensorVersioned;  // DLPack 1.x.

namespace paddle_lite {

struct DLPackOptions {
  // Where the other framework works on the tensor. An export orders this stream after our pending
  // work and declares use there, as data(stream) does, and without it waits on the host. An import
  // follows the work queued there so far, and without it there must be none pending.
  std::optional<Stream> stream = std::nullopt;
};

// The storage stays alive and in place until the consumer calls the result's deleter, on any
// thread. A pinned tensor has the device type kDLCUDAHost, and its HostView has kDLCPU.
PADDLE_LITE_API DLManagedTensorVersioned* ToDLPack(const Tensor& tensor,
                                                   const DLPackOptions& options = {});
// Throws for a read-only tensor, which this struct cannot mark.
PADDLE_LITE_API DLManagedTensor* ToLegacyDLPack(const Tensor& tensor,
                                                const DLPackOptions& options = {});

// Takes `managed` over as Wrap would, and calls its deleter once, when the last view is gone. If
// it is marked read-only, writes throw. If FromDLPack throws, `managed` is still the caller's.
PADDLE_LITE_API Tensor FromDLPack(DLManagedTensorVersioned* managed,
                                  const DLPackOptions& options = {});
PADDLE_LITE_API Tensor FromDLPack(DLManagedTensor* managed, const DLPackOptions& options = {});

}  // namespace paddle_lite
