#include "framework/ops/dispatch/copy_routes.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

void CopyTensor(const Tensor& dst, const Tensor& src, const Stream& stream, bool blocking) {
  const TensorsInUse in_use[] = {TensorsInUse(dst), TensorsInUse(src)};
  const Operand to = Operand::Write(dst, "The destination");
  const Operand from = Operand::Read(src);
  if (dst.dims() != src.dims()) {
    Fail(ErrorCode::kInvalidArgument, "Cannot copy shape ", src.dims(), " into shape ", dst.dims(),
         ". A copy does not broadcast or reshape.");
  }
  CheckCast(dst.dtype(), src.dtype());
  CheckStreamReaches(stream, to.place());
  CheckStreamReaches(stream, from.place());
  if (dst.numel() == 0) return;
  if (!to.access().range.Overlaps(from.access().range) || !Overlap(dst, src)) {
    return QueueCopy(dst, src, stream, blocking);
  }
  if (to.data == from.data && dst.dtype() == src.dtype() && dst.strides() == src.strides()) return;
  const Place beside = is_gpu_place(src.place()) ? src.place() : CPUPlace();
  const Tensor saved = Empty(src.dims(), src.dtype(), beside, stream);
  QueueCopy(saved, src, stream, blocking);
  QueueCopy(dst, saved, stream, blocking);
}

}  // namespace

Tensor Tensor::To(Place place, DType dtype) const {
  if (place == this->place() && dtype == dtype_) return *this;
  CheckCast(dtype, dtype_);
  Tensor result = Empty(dims_, dtype, place);
  result.CopyFrom(*this);
  return result;
}

Tensor Tensor::ToAsync(Place place, DType dtype, const Stream& stream) const {
  CheckStreamReaches(stream, this->place());
  if (place == this->place() && dtype == dtype_) return *this;
  CheckCast(dtype, dtype_);
  Tensor result = Empty(dims_, dtype, place, stream);
  result.CopyFromAsync(*this, stream);
  return result;
}

Tensor Tensor::CopyTo(Place place) const {
  CheckReadable(*this);
  Tensor result = Empty(dims_, dtype_, place);
  result.CopyFrom(*this);
  return result;
}

Tensor Tensor::CopyToAsync(Place place, const Stream& stream) const {
  CheckStreamReaches(stream, this->place());
  Tensor result = Empty(dims_, dtype_, place, stream);
  result.CopyFromAsync(*this, stream);
  return result;
}

void Tensor::CopyFrom(const Tensor& source) const {
  if (this_thread_captures != nullptr) {
    FailAsNotCapturable("A copy or a read that waits",
                        "Use ToAsync or CopyFromAsync, and read the result after Launch.");
  }
  const Stream& stream = DefaultStream(is_gpu_place(place()) ? place() : source.place());
  CopyTensor(*this, source, stream, /*blocking=*/true);
  WaitForStream(stream);
  Operand::Read(source).ThrowIfFailed();
}

void Tensor::CopyFromAsync(const Tensor& source, const Stream& stream) const {
  CopyTensor(*this, source, stream, /*blocking=*/false);
}

Tensor Tensor::Clone(const std::optional<Stream>& stream) const {
  const Stream& runner = KernelStream(place(), stream);
  Tensor result = Empty(dims_, dtype_, place(), runner);
  result.CopyFromAsync(*this, runner);
  return result;
}

Tensor Tensor::Contiguous(const std::optional<Stream>& stream) const {
  KernelStream(place(), stream);  // Refuses a wrong stream whatever the strides are.
  return is_contiguous() ? *this : Clone(stream);
}

void Tensor::ReadItem(void* value, DType dtype) const {
  if (numel() != 1) {
    Fail(ErrorCode::kInvalidArgument, "item() needs a tensor of one element, not of shape ", dims_,
         ".");
  }
  Wrap(value, dims_, dtype, CPUPlace()).CopyFrom(*this);
}

}  // namespace paddle_lite
