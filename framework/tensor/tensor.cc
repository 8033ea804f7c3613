#include "framework/tensor/tensor.h"

#include "framework/tensor/factories.h"
#include "framework/tensor/layout/alignment.h"
#include "framework/tensor/layout/strides.h"
#include "framework/tensor/tracking/captured_tensors.h"
#include "framework/tensor/tracking/operand.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// Throws unless a pointer to `place` may be used on `stream` or, if that is null, on the context's.
void CheckStream(Place place, const Stream* stream) {
  if (stream == nullptr && !is_gpu_place(place)) return;
  const Stream& chosen = stream != nullptr ? *stream : DefaultStream(place);
  CheckStreamReaches(chosen, place);
  if (!IsHostStream(chosen)) CheckCanQueue(*TimelineOf(chosen));
}

// See Note [Open uses].
void DeclareOpenUse(const Operand& operand, const Stream& stream) {
  if (operand.storage->failures().ever_marked()) {
    std::vector<WorkOutcome> outcomes;
    operand.storage->failures().Collect(operand.view_bytes(), outcomes);
    operand.ThrowIfFailed();
    for (const WorkOutcome& outcome : outcomes) NotePointerTaken(outcome, *TimelineOf(stream));
  }
  operand.storage->uses().Order(TimelineOf(stream), operand.access());
  operand.storage->uses().Record({TimelineOf(stream), kOpenTicket}, operand.access());
}

}  // namespace

Place Tensor::place() const {
  if (storage_ == nullptr) {
    Fail(ErrorCode::kPreconditionNotMet,
         "The tensor has no memory, and so no place. Make it with Empty, or call mutable_data.");
  }
  return host_view_ ? CPUPlace() : storage_->place();
}

std::size_t Tensor::capacity() const { return storage_ == nullptr ? 0 : storage_->size(); }

bool Tensor::is_contiguous() const { return IsContiguous(dims_, strides_); }

void* Tensor::Data(std::optional<DType> dtype, bool write, const Stream* stream) const {
  const Operand operand = write ? Operand::WriteByApplication(*this) : Operand::Read(*this);
  if (dtype && *dtype != dtype_) {
    Fail(ErrorCode::kInvalidArgument, "The tensor holds ", dtype_, ", not ", *dtype, ".");
  }
  if (dtype && !IsAligned(*this) && numel() > 0) {
    Fail(ErrorCode::kPreconditionNotMet, "The ", dtype_, " tensor is not aligned to ",
         HostAlignmentOf(dtype_),
         " bytes, so no typed pointer can reach it. Use a Clone, or data<void>.");
  }
  CheckStream(operand.place(), stream);
  if (CapturedTensors* captured = CapturedTensors::OfThisThread()) {
    captured->Add(stream != nullptr ? *stream : DefaultStream(operand.place()), {&operand, 1},
                  CapturedStep::kApplications);
  } else if (stream != nullptr && !IsHostStream(*stream)) {
    DeclareOpenUse(operand, *stream);
  } else if (is_gpu_place(operand.place())) {
    const Stream& context_stream = DefaultStream(operand.place());
    operand.storage->uses().WaitOnHost(operand.access(), TimelineOf(context_stream).get());
    DeclareOpenUse(operand, context_stream);
  } else {
    operand.WaitOnHost();
  }
  return operand.data;
}

Tensor& Tensor::Resize(const Shape& dims) {
  CheckedBytes(dims, dtype_);
  if (!is_contiguous()) {
    Fail(ErrorCode::kPreconditionNotMet, "Cannot resize a view of shape ", dims_, " and strides ",
         strides_, ": it is not contiguous.");
  }
  dims_ = dims;
  strides_ = ContiguousStrides(dims_);
  return *this;
}

// This tensor's own memory with those dims and dtype, or nothing if it needs new memory.
std::optional<Tensor> Tensor::ReuseAs(const Shape& dims, DType dtype, Place place) const {
  const std::size_t bytes = CheckedBytes(dims, dtype);
  if (storage_ == nullptr || this->place() != place) return std::nullopt;
  if (!is_contiguous()) {
    if (dims == dims_ && dtype == dtype_) return *this;
    Fail(ErrorCode::kPreconditionNotMet, "mutable_data cannot turn a non-contiguous ", dtype_,
         " view of shape ", dims_, " into ", dtype, " of shape ", dims, ". Use Empty.");
  }
  const std::size_t alignment = MayBeOnDevice(*storage_) ? SizeOf(dtype) : HostAlignmentOf(dtype);
  if ((Address(storage_->data()) + offset_) % alignment != 0) {
    Fail(ErrorCode::kInvalidArgument, "mutable_data cannot make ", dtype, " of the ", dtype_,
         " view at offset ", offset_, " of its storage: it is not aligned to ", alignment,
         " bytes. Slice at an aligned offset, or use Empty.");
  }
  if (bytes > storage_->size() - static_cast<std::size_t>(offset_)) return std::nullopt;
  Tensor reused = *this;
  reused.dtype_ = dtype;
  reused.dims_ = dims;
  reused.strides_ = ContiguousStrides(dims);
  return reused;
}

void* Tensor::MutableData(const Shape& dims, DType dtype, Place place, const Stream* stream) {
  std::optional<Tensor> result = ReuseAs(dims, dtype, place);
  if (!result && storage_ != nullptr && storage_->movable()) {
    Fail(ErrorCode::kPreconditionNotMet, "mutable_data cannot reallocate the ",
         FormatBytes(storage_->size()), " on ", this->place(), " as ",
         FormatBytes(CheckedBytes(dims, dtype)), " on ", place,
         ": an Offloader has registered them. Make another tensor with Empty, or Reload this one "
         "if it is offloaded.");
  }
  if (!result)
    result = Empty(dims, dtype, place, stream != nullptr ? *stream : DefaultStream(place));
  // An operator's output is overwritten. It may also be its input, so the application must know
  // first.
  if (result->storage_->failures().ever_marked()) {
    CheckStream(result->storage_->place(), stream);
    result->storage_->failures().Remove(Operand::WriteByApplication(*result).view_bytes(),
                                        /*only_reported=*/true);
  }
  void* const data = result->Data(dtype, true, stream);
  *this = std::move(*result);
  return data;
}

Tensor& Tensor::ShareDataWith(const Tensor& source) {
  CheckReadable(source);
  *this = source;
  return *this;
}

}  // namespace paddle_lite
