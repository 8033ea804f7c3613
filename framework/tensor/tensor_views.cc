#include <utility>

#include "framework/tensor/layout/alignment.h"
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

Shape Without(const Shape& values, int position) {
  Shape result;
  for (int i = 0; i < values.size(); ++i) {
    if (i != position) result.push_back(values[i]);
  }
  return result;
}

Shape WithInserted(const Shape& values, int position, std::int64_t value) {
  Shape result;
  for (int i = 0; i <= values.size(); ++i) {
    if (i == position) result.push_back(value);
    if (i < values.size()) result.push_back(values[i]);
  }
  return result;
}

// `sizes` with its -1, if it has one, replaced so that they cover the dimension.
std::vector<std::int64_t> InferSizes(std::vector<std::int64_t> sizes, const Shape& dims, int dim) {
  const auto refuse = [&](const auto&... why) {
    Fail(ErrorCode::kInvalidArgument, "Cannot split dimension ", dim, " of shape ", dims, ": ",
         why...);
  };
  std::int64_t left = dims[dim];
  std::int64_t* open = nullptr;
  for (std::int64_t& size : sizes) {
    if (size == -1 && open == nullptr) {
      open = &size;
      continue;
    }
    if (size < 0) refuse("a size is ", size, ". Each is 0 or more, but for one that may be -1.");
    if (size > left) refuse("the sizes add up to more than ", dims[dim], ".");
    left -= size;
  }
  if (open != nullptr) {
    *open = left;
  } else if (left > 0) {
    refuse("the sizes add up to ", dims[dim] - left, ", not ", dims[dim], ".");
  }
  return sizes;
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

Tensor Tensor::Select(std::int64_t index, int dim) const {
  dim = CheckedDim(dim, dims_);
  if (index < -dims_[dim] || index >= dims_[dim]) {
    Fail(ErrorCode::kOutOfRange, "Index ", index, " is outside dimension ", dim, " of shape ",
         dims_, ".");
  }
  if (index < 0) index += dims_[dim];
  return Slice(index, index + 1, dim).Squeeze(dim);
}

std::vector<Tensor> Tensor::Split(const std::vector<std::int64_t>& sizes, int dim) const {
  dim = CheckedDim(dim, dims_);
  std::vector<Tensor> parts;
  parts.reserve(sizes.size());
  std::int64_t begin = 0;
  for (const std::int64_t size : InferSizes(sizes, dims_, dim)) {
    parts.push_back(Slice(begin, begin + size, dim));
    begin += size;
  }
  return parts;
}

Tensor Tensor::Squeeze(int dim) const {
  dim = CheckedDim(dim, dims_);
  if (dims_[dim] != 1) {
    Fail(ErrorCode::kInvalidArgument, "Cannot squeeze dimension ", dim, " of shape ", dims_,
         ": it is ", dims_[dim], ", not 1.");
  }
  Tensor view = *this;
  view.dims_ = Without(dims_, dim);
  view.strides_ = Without(strides_, dim);
  return view;
}

Tensor Tensor::Squeeze() const {
  Tensor view = *this;
  for (int dim = rank() - 1; dim >= 0; --dim) {
    if (dims_[dim] == 1) view = view.Squeeze(dim);
  }
  return view;
}

Tensor Tensor::Unsqueeze(int dim) const {
  if (dim < -rank() - 1 || dim > rank()) {
    Fail(ErrorCode::kOutOfRange, "Cannot add a dimension ", dim, " to shape ", dims_, ": it takes ",
         -rank() - 1, " to ", rank(), ".");
  }
  if (dim < 0) dim += rank() + 1;
  Tensor view = *this;
  view.dims_ = WithInserted(dims_, dim, 1);
  view.strides_ = WithInserted(strides_, dim, dim < rank() ? dims_[dim] * strides_[dim] : 1);
  return view;
}

Tensor Tensor::Expand(const Shape& dims) const {
  const auto refuse = [&](const auto&... why) {
    Fail(ErrorCode::kInvalidArgument, "Cannot expand shape ", dims_, " to ", dims, ": ", why...);
  };
  const int added = dims.size() - rank();
  if (added < 0) refuse("that has fewer dimensions.");
  Tensor view = *this;
  view.dims_ = view.strides_ = dims;
  for (int i = 0; i < added; ++i) {
    if (dims[i] == -1) refuse("a new dimension cannot be -1.");
    view.strides_[i] = 0;
  }
  for (int old = 0; old < rank(); ++old) {
    const int i = added + old;
    const bool stays = dims[i] == -1 || dims[i] == dims_[old];
    if (!stays && dims_[old] != 1) refuse("dimension ", old, " is ", dims_[old], ", not 1.");
    view.dims_[i] = stays ? dims_[old] : dims[i];
    view.strides_[i] = stays ? strides_[old] : 0;
  }
  CheckedBytes(view.dims_, dtype_);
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

Tensor Tensor::AsStrided(const Shape& dims, const Shape& strides, std::int64_t offset) const {
  const bool is_empty = CheckedBytes(dims, dtype_) == 0;
  CheckStrides(dims, strides, dtype_);
  Tensor view = *this;
  view.dims_ = dims;
  view.strides_ = strides;
  if (is_empty) return view;
  if (storage_ == nullptr) CheckReadable(*this);  // Throws.
  if (numel() == 0) {
    Fail(ErrorCode::kInvalidArgument, "A view of shape ", dims_, " has no first element for shape ",
         dims, " to start from. Use the tensor that it was sliced from.");
  }
  const auto width = static_cast<std::int64_t>(SizeOf(dtype_));
  const std::int64_t before = offset_ / width;
  const std::int64_t after = (static_cast<std::int64_t>(storage_->size()) - offset_) / width;
  const Extent extent = ExtentOf(dims, strides);
  if (offset < -before - extent.begin || offset > after - extent.end) {
    Fail(ErrorCode::kOutOfRange, "Shape ", dims, " with strides ", strides, " at offset ", offset,
         " leaves the storage, which has ", before, " elements before the tensor's first and ",
         after, " from there on.");
  }
  view.offset_ += offset * width;
  return view;
}

Tensor Tensor::View(DType dtype) const {
  const auto refuse = [&](const auto&... why) {
    Fail(ErrorCode::kInvalidArgument, "Cannot view ", dtype_, " of shape ", dims_, " and strides ",
         strides_, " as ", dtype, ": ", why...);
  };
  const auto from = static_cast<std::int64_t>(SizeOf(dtype_));
  const auto to = static_cast<std::int64_t>(SizeOf(dtype));
  Tensor view = *this;
  view.dtype_ = dtype;
  if (from == to) return view;
  if (rank() == 0) refuse("their sizes differ, and a scalar has no dimension to change.");
  if (dims_[-1] * from % to != 0) {
    refuse("the last dimension's ", dims_[-1] * from, " bytes are not a multiple of ", to, ".");
  }
  view.dims_[-1] = dims_[-1] * from / to;
  if (numel() == 0) {
    CheckedBytes(view.dims_, dtype);
    view.strides_ = ContiguousStrides(view.dims_);
    return view;
  }
  if (dims_[-1] > 1 && strides_[-1] != 1) {
    refuse("the last dimension's elements are not adjacent. Call Contiguous() first.");
  }
  view.strides_[-1] = 1;
  for (int i = 0; i < rank() - 1; ++i) {
    if (dims_[i] > 1 && strides_[i] * from % to != 0) {
      refuse("dimension ", i, " does not step by a multiple of ", to,
             " bytes. Call Contiguous() first.");
    }
    view.strides_[i] = strides_[i] * from / to;
  }
  if (storage_ != nullptr && MayBeOnDevice(*storage_) &&
      (Address(storage_->data()) + offset_) % to != 0) {
    refuse("it starts at byte ", offset_, " of its storage, which is not aligned to ", to,
           " bytes. View a Clone.");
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
