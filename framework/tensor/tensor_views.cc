#include <utility>

#include "framework/tensor/layout/strides.h"
#include "framework/tensor/storage/tensor_access.h"
#include "framework/tensor/tensor.h"
#include "framework/tensor/tracking/operand.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// `wanted` with its -1, if it has one, replaced so that it has `numel` elements.
Shape InferDims(const Shape& wanted, const Tensor& tensor) {
  const auto refuse = [&](const char* why) {
    Fail(ErrorCode::kInvalidArgument, "Cannot reshape ", tensor.dims(), " (", tensor.numel(),
         " elements) to ", wanted, ": ", why);
  };
  if (std::count(wanted.begin(), wanted.end(), -1) > 1) refuse("only one dimension may be -1.");
  Shape dims = wanted;
  const auto open = static_cast<int>(std::find(dims.begin(), dims.end(), -1) - dims.begin());
  if (open < dims.size()) {
    dims[open] = 1;
    const auto known = static_cast<std::int64_t>(CheckedBytes(dims, DType::kUInt8));
    if (known == 0) refuse("beside a 0, the -1 could be anything.");
    dims[open] = tensor.numel() / known;
  }
  if (CheckedBytes(dims, tensor.dtype()) != tensor.nbytes()) refuse("the counts differ.");
  return dims;
}

}  // namespace

Tensor Tensor::Slice(std::int64_t begin, std::int64_t end, int dim) const {
  dim = CheckedDim(dim, dims_);
  if (begin < 0 || end < begin || end > dims_[dim]) {
    Fail(ErrorCode::kOutOfRange, "Cannot slice ", begin, " to ", end, " from dimension ", dim,
         " of shape ", dims_, ": it takes 0 <= begin <= end <= ", dims_[dim], ".");
  }
  Tensor view = *this;
  view.dims_[dim] = end - begin;
  // An empty view keeps the offset, so that an offset never leaves the storage.
  if (view.numel() > 0) {
    view.offset_ += begin * strides_[dim] * static_cast<std::int64_t>(SizeOf(dtype_));
    if (storage_ == nullptr || static_cast<std::size_t>(view.offset_) > storage_->size()) {
      CheckReadable(*this);  // Throws, and says what the tensor lacks.
    }
  }
  return view;
}

Tensor Tensor::Reshape(const Shape& dims) const {
  Tensor view = *this;
  view.dims_ = InferDims(dims, *this);
  const std::optional<Shape> strides = ReshapedStrides(dims_, strides_, view.dims_);
  if (!strides) {
    Fail(ErrorCode::kInvalidArgument, "Cannot view shape ", dims_, " with strides ", strides_,
         " as ", view.dims_, " without a copy. Call Contiguous() first.");
  }
  view.strides_ = *strides;
  return view;
}

Tensor Tensor::Transpose(int dim0, int dim1) const {
  dim0 = CheckedDim(dim0, dims_);
  dim1 = CheckedDim(dim1, dims_);
  Tensor view = *this;
  std::swap(view.dims_[dim0], view.dims_[dim1]);
  std::swap(view.strides_[dim0], view.strides_[dim1]);
  return view;
}

Tensor Tensor::Permute(const std::vector<int>& order) const {
  if (std::cmp_not_equal(order.size(), rank())) {
    Fail(ErrorCode::kInvalidArgument, "Permuting shape ", dims_, " takes ", rank(),
         " dimensions, not ", order.size(), ".");
  }
  Tensor view = *this;
  unsigned seen = 0;
  for (int i = 0; i < rank(); ++i) {
    const int from = CheckedDim(order[i], dims_);
    if ((seen >> from & 1) != 0) {
      Fail(ErrorCode::kInvalidArgument, "The permutation names dimension ", from, " twice.");
    }
    seen |= 1U << from;
    view.dims_[i] = dims_[from];
    view.strides_[i] = strides_[from];
  }
  return view;
}

Tensor Tensor::HostView() const {
  if (is_gpu_place(place())) {
    Fail(ErrorCode::kInvalidArgument, "A tensor on ", place(),
         " has no host view. Copy it with To(CPUPlace()).");
  }
  if (host_view_) return *this;
  Tensor view = TensorAccess::WithMoveBlocker(*this, MoveBlocker::kHostView);
  view.host_view_ = true;
  return view;
}

}  // namespace paddle_lite
