#include "paddle_lite/python/capsules.h"

#include <algorithm>
#include <type_traits>

#include "framework/interop/internal.h"
#include "framework/tensor/factories.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/current_stream.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/gil.h"
#include "paddle_lite/python/pytorch.h"
#include "paddle_lite/python/torch_consumers.h"
#include "platform/internal.h"

namespace paddle_lite::python {
namespace {

using dlpack::Legacy;
using dlpack::Versioned;

// The array API's numbers for streams that have no handle.
constexpr std::intptr_t kNoOrder = -1;
constexpr std::intptr_t kLegacyStream = 1;
constexpr std::intptr_t kPerThreadStream = 2;

template <typename Managed>
constexpr bool kVersioned = std::is_same_v<Managed, Versioned>;
template <typename Managed>
constexpr const char* kFresh = kVersioned<Managed> ? "dltensor_versioned" : "dltensor";
template <typename Managed>
constexpr const char* kUsed = kVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

// Null unless it is such a capsule, and unused.
template <typename Managed>
Managed* Peek(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kFresh<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFresh<Managed>));
}

template <typename Managed>
nb::object MakeCapsule(Managed* managed) {
  PyObject* const capsule = PyCapsule_New(managed, kFresh<Managed>, [](PyObject* self) {
    if (auto* unused = Peek<Managed>(self)) unused->deleter(unused);
  });
  if (capsule != nullptr) return nb::steal(capsule);
  managed->deleter(managed);
  throw nb::python_error();
}

// A producer's deleter may run Python code, so it must not see an exception in flight.
template <typename Managed>
void Release(Managed* managed) {
  ReleaseUnlessExiting([&] {
    if (!HoldsGil()) return managed->deleter(managed);
    const nb::error_scope keep;
    managed->deleter(managed);
  });
}

// Dropping a storage that is not ours waits for the streams that use it.
void DropWithoutGil(Tensor& view) {
  if (!interop::HasUnfinishedUses(view) || Py_IsInitialized() == 0 || !HoldsGil()) return;
  const nb::error_scope keep;
  WithoutGil([&] { view = Tensor(); });
}

template <typename Managed>
Tensor Adopt(Managed* managed) {
  Tensor view = Raising(ErrorCode::kUnimplemented, PyExc_BufferError,
                        [&] { return dlpack::Import(managed, Release<Managed>); });
  if (is_cpu_place(view.place())) return view;
  return interop::OnLastView(view, DropWithoutGil);
}

template <typename Managed>
Tensor Consume(nb::handle capsule, Managed* managed) {
  Tensor tensor = Adopt(managed);
  PyCapsule_SetName(capsule.ptr(), kUsed<Managed>);
  return tensor;
}

Tensor FromCapsule(nb::handle capsule) {
  if (auto* managed = Peek<Versioned>(capsule.ptr())) return Consume(capsule, managed);
  if (auto* managed = Peek<Legacy>(capsule.ptr())) return Consume(capsule, managed);
  Raise(PyExc_ValueError, "Expected an unused DLPack capsule, not ", nb::repr(capsule).c_str(),
        ". A capsule can be consumed only once.");
}

nb::object AskForCapsule(nb::handle producer) {
  nb::dict keywords;
  if (nb::hasattr(producer, "__dlpack_device__") &&
      nb::int_(producer.attr("__dlpack_device__")()[0]).equal(nb::int_(dlpack::kCuda))) {
    keywords["stream"] = kLegacyStream;
  }
  const nb::object ask = producer.attr("__dlpack__");
  try {
    const auto version = nb::make_tuple(dlpack::kVersion.major, dlpack::kVersion.minor);
    return ask(nb::arg("max_version") = version, **keywords);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return ask(**keywords);
}

// PyTorch exports three kinds of tensor whose elements are not at the address that it gives.
void RefuseMisleading(nb::handle object, const dlpack::View& view) {
  if (!nb::hasattr(object, "is_neg") || !nb::hasattr(object, "storage_offset")) return;
  if (nb::bool_(object.attr("is_neg")())) {
    Raise(PyExc_BufferError,
          "The tensor is a lazy negation, which DLPack cannot say. Call resolve_neg() first.");
  }
  if (nb::hasattr(object, "is_conj") && nb::bool_(object.attr("is_conj")())) {
    Raise(PyExc_BufferError,
          "The tensor is a lazy conjugate, which DLPack cannot say. Call resolve_conj() first.");
  }
  if (std::count(view.dims, view.dims + view.rank, 0) > 0) return;
  const auto offset = nb::cast<std::uintptr_t>(object.attr("storage_offset")());
  if (Address(view.data) + view.byte_offset == offset * (view.dtype.bits * view.dtype.lanes / 8)) {
    Raise(PyExc_BufferError, "This ", TypeName(object),
          " has no memory of its own: it wraps another tensor, is fake, or its storage was freed. "
          "For a DTensor, pass to_local().");
  }
}

// Frameworks refuse to export what autograd tracks. PyTorch's export also keeps only the tensor
// alive, whose storage `tensor.data = other` frees. Nobody can do that to an alias of our own.
nb::object Detached(nb::handle object) {
  const bool autograd =
      nb::hasattr(object, "requires_grad") || nb::hasattr(object, "stop_gradient");
  return autograd && nb::hasattr(object, "detach") ? object.attr("detach")() : nb::borrow(object);
}

std::optional<Tensor> ImportThroughApi(nb::handle object, const dlpack::ExchangeApi& api) {
  Versioned* managed = nullptr;
  if (api.from_object(object.ptr(), &managed) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  try {
    if (managed != nullptr) RefuseMisleading(object, managed->view);
    return Adopt(managed);
  } catch (const std::exception&) {
    if (managed != nullptr && managed->deleter != nullptr) Release(managed);
    throw;
  }
}

// Like the exchange API that it lacks, its to_dlpack orders no streams.
std::optional<Tensor> ImportFromOlderTorch(nb::handle object) {
  const nb::object to_dlpack = LoadedTorch().attr("utils").attr("dlpack").attr("to_dlpack");
  const nb::object capsule =
      nb::steal(PyObject_CallFunctionObjArgs(to_dlpack.ptr(), object.ptr(), nullptr));
  if (!capsule.is_valid()) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (const auto* managed = Peek<Legacy>(capsule.ptr())) RefuseMisleading(object, managed->view);
  return FromCapsule(capsule);
}

Imported ImportDetached(nb::handle object) {
  const dlpack::ExchangeApi* api = ExchangeApiOf(object.type());
  std::optional<Tensor> tensor;
  if (api != nullptr) {
    tensor = ImportThroughApi(object, *api);
  } else if (IsTorchTensor(object)) {
    api = TorchExchangeApi();
    tensor = ImportFromOlderTorch(object);
  }
  // Where those fail, __dlpack__ gives the clearer error.
  if (tensor) return {*tensor, api};
  if (PyCapsule_CheckExact(object.ptr())) return {FromCapsule(object)};
  if (!nb::hasattr(object, "__dlpack__")) {
    Raise(PyExc_TypeError, "Expected a tensor, or anything with __dlpack__, not ", TypeName(object),
          ".");
  }
  return {FromCapsule(AskForCapsule(object))};
}

// Where a consumer on `place` will work, unless that is the host or it has asked for no order.
std::optional<Stream> ConsumerStream(Place place, std::optional<std::intptr_t> given) {
  const std::intptr_t number = given.value_or(kLegacyStream);
  if (is_cpu_place(place) && given && number != kNoOrder) {
    Raise(PyExc_ValueError, "A CPU tensor is exported with stream=None, not ", number, ".");
  }
  if (!is_gpu_place(place) || number == kNoOrder) return std::nullopt;
  if (number <= 0) {
    Raise(PyExc_ValueError, "stream=", number,
          " names no CUDA stream. Pass a handle, 1 or None for the legacy default stream, 2 for "
          "the per-thread one, or -1 for no ordering.");
  }
  // The per-thread stream and the legacy one wait for each other.
  if (number <= kPerThreadStream) return CurrentStream(nullptr, place);
  // Any stream but PyTorch's is given back at once, since its owner may destroy it.
  CurrentStream(TorchExchangeApi(), place);
  return Stream::Borrow(place, reinterpret_cast<CUstream_st*>(number));
}

Place TargetOf(const Tensor& tensor, const ExportRequest& request) {
  if (!request.dl_device) return tensor.place();
  return Raising(ErrorCode::kUnimplemented, PyExc_BufferError, [&] {
    return dlpack::PlaceOf({request.dl_device->first, request.dl_device->second});
  });
}

}  // namespace

dlpack::ExportState* ExportIn(nb::handle capsule) {
  if (auto* managed = Peek<Versioned>(capsule.ptr())) return dlpack::StateOf(managed);
  if (auto* managed = Peek<Legacy>(capsule.ptr())) return dlpack::StateOf(managed);
  return nullptr;
}

nb::object ToCapsule(const Tensor& tensor, const ExportRequest& request) {
  const Place place = TargetOf(tensor, request);
  const bool in_reach =
      place == tensor.place() || (is_cpu_place(place) && is_cuda_pinned_place(tensor.place()));
  if (!in_reach && request.copy == false) {
    Raise(PyExc_BufferError, "A tensor on ", tensor.place(), " cannot reach ", place,
          " with copy=False.");
  }
  const bool copies = !in_reach || request.copy == true;
  const std::optional<Stream> consumer = ConsumerStream(place, request.stream);
  WatchTorchImports();

  CallOperands call;
  Tensor result = call.Take(tensor);
  if (copies) {
    call.Run([&] {
      result = Empty(tensor.dims(), tensor.dtype(), place);
      result.CopyFrom(tensor);
    });
  } else {
    call.FollowOwners();
  }
  // As PyTorch does with its own pinned tensors: it refuses a capsule that says kDLCUDAHost.
  if (!is_gpu_place(place) && (is_cpu_place(place) || !request.dl_device)) {
    result = result.HostView();
  }

  const bool writable = !interop::IsReadOnly(result);
  const bool versioned = request.max_version && request.max_version->first >= 1;
  if (!writable && !versioned) {
    Raise(PyExc_BufferError,
          "The tensor is read-only, which DLPack cannot say before version 1.0. Pass "
          "max_version=(1, 0) or copy=True.");
  }
  WithoutGil([&] {
    if (consumer || !is_gpu_place(place)) {
      dlpack::OrderForConsumer(result, consumer ? &*consumer : nullptr);
    }
  });
  // PyTorch lets go of pinned memory that is not its own while a non_blocking copy still uses it.
  const bool pinned = interop::IsInPinnedMemory(result);
  const std::optional<Stream> last_user = pinned ? TorchCopyStream() : consumer;
  const Stream* const stream = last_user ? &*last_user : nullptr;
  if (!versioned) return MakeCapsule(dlpack::Export<Legacy>(result, stream));
  auto* managed = dlpack::Export<Versioned>(result, stream);
  if (copies) managed->flags |= dlpack::kCopiedFlag;
  return MakeCapsule(managed);
}

Imported ImportObject(nb::handle given) {
  const nb::object object = Detached(given);
  try {
    Imported imported = ImportDetached(object);
    imported.source = object;
    return imported;
  } catch (const nb::python_error&) {
    if (!IsTorchTensor(object)) throw;
    // PyTorch's own refusals do not name the dtype.
    RethrowAbout(StrCat("Cannot share this ", ToText(object.attr("dtype")), " tensor"));
  }
}

}  // namespace paddle_lite::python
