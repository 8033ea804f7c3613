// Between tensors and DLPack's structs. Ordering streams is left to the caller.
#pragma once

#include <memory>

#include "framework/interop/exchange/dlpack_abi.h"
#include "framework/tensor/tensor.h"

namespace paddle_lite::dlpack {

Device DeviceOf(Place place);
// Throws kUnimplemented for a device that has no place.
Place PlaceOf(Device device);

// Orders `stream`, or else the host, after the pending work on a tensor that is about to be
// exported. The consumer counts as a writer unless the tensor is read-only.
void OrderForConsumer(const Tensor& tensor, const Stream* stream);

// The templates take Legacy or Versioned.

// The consumer works on `consumer`, if that is not null, until it calls the deleter.
template <typename Managed>
Managed* Export(const Tensor& tensor, const Stream* consumer);

// What an export keeps until the consumer calls the deleter.
struct ExportState {
  Tensor tensor;
  std::shared_ptr<void> attachment = nullptr;  // For the exporter's own use.
};

// Null unless `managed` is from Export.
template <typename Managed>
ExportState* StateOf(Managed* managed);

// `release` is called with `managed` in place of its deleter, and not if Import throws.
template <typename Managed>
Tensor Import(Managed* managed, void (*release)(Managed*));

}  // namespace paddle_lite::dlpack
