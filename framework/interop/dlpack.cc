#include "framework/interop/dlpack.h"

#include "framework/interop/exchange/dlpack_convert.h"
#include "framework/interop/exchange/shared_tensors.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

const Stream* DeviceStream(const DLPackOptions& options) {
  return options.stream && !IsHostStream(*options.stream) ? &*options.stream : nullptr;
}

template <typename Managed>
Managed* OrderAndExport(const Tensor& tensor, const DLPackOptions& options) {
  // The host reads a CPU tensor, whatever the consumer's stream is.
  const Stream* stream = is_cpu_place(tensor.place()) ? nullptr : DeviceStream(options);
  dlpack::OrderForConsumer(tensor, stream);
  return dlpack::Export<Managed>(tensor, stream);
}

template <typename Managed>
Tensor ImportAndOrder(Managed* managed, const DLPackOptions& options) {
  const Stream* stream = DeviceStream(options);
  if (stream != nullptr) interop::RefuseCapture(*stream);
  Tensor tensor = dlpack::Import<Managed>(managed, [](Managed* self) { self->deleter(self); });
  if (stream != nullptr) interop::FollowStream(tensor, *stream);
  return tensor;
}

}  // namespace

DLManagedTensorVersioned* ToDLPack(const Tensor& tensor, const DLPackOptions& options) {
  return reinterpret_cast<DLManagedTensorVersioned*>(
      OrderAndExport<dlpack::Versioned>(tensor, options));
}

DLManagedTensor* ToLegacyDLPack(const Tensor& tensor, const DLPackOptions& options) {
  return reinterpret_cast<DLManagedTensor*>(OrderAndExport<dlpack::Legacy>(tensor, options));
}

Tensor FromDLPack(DLManagedTensorVersioned* managed, const DLPackOptions& options) {
  return ImportAndOrder(reinterpret_cast<dlpack::Versioned*>(managed), options);
}

Tensor FromDLPack(DLManagedTensor* managed, const DLPackOptions& options) {
  return ImportAndOrder(reinterpret_cast<dlpack::Legacy*>(managed), options);
}

}  // namespace paddle_lite
