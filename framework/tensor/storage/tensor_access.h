// The library's own view into a Tensor.
#pragma once

#include <bit>
#include <memory>
#include <span>
#include <utility>

#include "framework/tensor/layout/strides.h"
#include "framework/tensor/storage/storage.h"
#include "framework/tensor/tensor.h"
#include "framework/tensor/tensor_list.h"

namespace paddle_lite {

struct TensorAccess {
  // `offset` is in bytes.
  static Tensor Make(std::shared_ptr<Storage> storage, std::int64_t offset, const Shape& dims,
                     const Shape& strides, DType dtype) {
    Tensor tensor;
    tensor.storage_ = std::move(storage);
    tensor.offset_ = offset;
    tensor.dims_ = dims;
    tensor.strides_ = strides;
    tensor.dtype_ = dtype;
    return tensor;
  }
  // Row-major, from the storage's start. Copying a Shape that was just written would stall on its
  // stores, so both are written in place.
  static Tensor MakeContiguous(std::shared_ptr<Storage>&& storage, const Shape& dims, DType dtype) {
    Tensor tensor;
    tensor.storage_ = std::move(storage);
    tensor.dims_ = tensor.strides_ = Shape();
    for (const std::int64_t dim : dims) {
      tensor.dims_.push_back(dim);
      tensor.strides_.push_back(0);
    }
    SetContiguousStrides(dims, tensor.strides_);
    tensor.dtype_ = dtype;
    return tensor;
  }
  static Storage* StorageOf(const Tensor& tensor) { return tensor.storage_.get(); }
  static std::shared_ptr<Storage> ShareStorage(const Tensor& tensor) { return tensor.storage_; }
  // The same view, whose storage cannot be moved until it and its aliases are gone.
  static Tensor WithMoveBlocker(Tensor tensor, MoveBlocker blocker) {
    tensor.storage_ = Storage::WithMoveBlocker(std::move(tensor.storage_), blocker);
    return tensor;
  }
  static bool IsHostView(const Tensor& tensor) { return tensor.host_view_; }
  static std::int64_t OffsetOf(const Tensor& tensor) { return tensor.offset_; }
  static std::span<const Tensor> SpanOf(const TensorList& list) {
    return list.owned_.empty() ? list.borrowed_ : list.owned_;
  }
};

struct ScalarAccess {
  template <typename Visitor>
  static std::uint64_t Visit(Scalar value, const Visitor& visit) {
    if (value.dtype_ == DType::kFloat64) return visit(std::bit_cast<double>(value.bits_));
    if (value.dtype_ == DType::kInt64) return visit(static_cast<std::int64_t>(value.bits_));
    return visit(value.bits_);
  }
};

}  // namespace paddle_lite
