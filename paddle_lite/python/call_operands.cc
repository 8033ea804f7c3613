#include "paddle_lite/python/call_operands.h"

#include <algorithm>

#include "framework/interop/internal.h"
#include "paddle_lite/python/autograd.h"
#include "paddle_lite/python/capsules.h"
#include "paddle_lite/python/current_stream.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/lasting_views.h"
#include "paddle_lite/python/pytorch.h"

namespace paddle_lite::python {

namespace {

// A refused call changes nothing. Any other failure may leave an output half written.
bool IsRefusal(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  if (error == nullptr) return false;
  using enum ErrorCode;
  const ErrorCode code = error->code();
  return code == kInvalidArgument || code == kOutOfRange || code == kPreconditionNotMet ||
         code == kUnimplemented;
}

}  // namespace

Tensor CallOperands::Take(const Tensor& tensor, Use use) {
  RefuseFreed(tensor);
  if (use == Use::kWrite) written_.push_back(interop::BytesReachedBy(tensor));

  if (is_gpu_place(tensor.place()) && interop::IsSharedWithOthers(tensor)) {
    Share(tensor, Kind::kOurs, TorchExchangeApi());
  }
  return tensor;
}

Tensor CallOperands::Take(TensorArg tensor, Use use) {
  if (nb::isinstance<Tensor>(tensor.object)) {
    return Take(nb::cast<const Tensor&>(tensor.object), use);
  }
  const Imported imported = ImportObject(tensor.object);
  if (use == Use::kWrite && imported.tensor.numel() > 0) {
    written_.push_back(interop::BytesReachedBy(imported.tensor));
    if (HasVersion(imported.source)) written_versions_.push_back(imported.source);
  }
  if (is_gpu_place(imported.tensor.place())) {
    Share(imported.tensor, imported.api != nullptr ? Kind::kForeign : Kind::kOpaque, imported.api);
  }
  return imported.tensor;
}

std::vector<Tensor> CallOperands::Take(TensorsArg tensors, Use use) {
  const nb::handle object = tensors.object;
  if (!PyList_Check(object.ptr()) && nb::hasattr(object, "__dlpack__")) {
    return {Take(TensorArg{object}, use)};
  }
  std::vector<Tensor> taken;
  for (const nb::handle tensor : object) {
    try {
      taken.push_back(Take(TensorArg{tensor}, use));
    } catch (const std::exception&) {
      RethrowAbout(StrCat("The tensor at position ", taken.size()));
    }
  }
  return taken;
}

void CallOperands::Share(const Tensor& tensor, Kind kind, const dlpack::ExchangeApi* api) {
  const Place place = tensor.place();
  if (!shared_.empty() && shared_.back().api == api && shared_.back().current.place() == place) {
    return shared_.push_back({tensor, kind, api, shared_.back().current});
  }
  const Stream current = CurrentStream(api, place);
  interop::RefuseCapture(current);
  shared_.push_back({tensor, kind, api, current});
}

OptionalStream CallOperands::stream(Place place) const {
  if (named_) return named_;
  const auto found = std::find_if(shared_.begin(), shared_.end(), [&](const Shared& shared) {
    return shared.current.place() == place;
  });
  return found == shared_.end() ? OptionalStream() : found->current;
}

void CallOperands::FollowOwners() const {
  for (const Shared& shared : shared_) interop::FollowStream(shared.tensor, shared.current);
}

void CallOperands::HandBack() const {
  for (const Shared& shared : shared_) {
    // Whoever names a stream for our own tensors wants the work to overlap.
    if (shared.kind == Kind::kOurs && named_) continue;

    if (shared.kind == Kind::kOpaque) {
      interop::HandBackToHost(shared.tensor);
      continue;
    }
    interop::HandBackTo(shared.tensor, shared.current);
    // The framework's own rules now cover our work, so dropping the view need not wait for it.
    if (shared.kind == Kind::kForeign) interop::ForgetUses(shared.tensor);
  }
}

void CallOperands::RunInOrder(FunctionRef<void()> work) const {
  WithoutGil([&] {
    FollowOwners();
    try {
      work();
    } catch (const std::exception&) {
      HandBack();
      throw;
    }
    HandBack();
  });
}

void CallOperands::Run(FunctionRef<void()> work) {
  try {
    RunInOrder(work);
  } catch (const std::exception& failure) {
    if (!IsRefusal(failure)) ReportWrites(written_, written_versions_);
    throw;
  }
  ReportWrites(written_, written_versions_);
}

Tensor FromObject(TensorArg object) {
  if (nb::isinstance<Tensor>(object.object)) return nb::cast<Tensor>(object.object);
  const auto [tensor, api, source] = ImportObject(object.object);
  if (is_gpu_place(tensor.place())) {
    interop::FollowStream(tensor, CurrentStream(api, tensor.place()));
  }
  return HasVersion(source) ? KeepTrackOf(tensor, source) : tensor;
}

}  // namespace paddle_lite::python
