#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "../../platform/dtype.h"
#include "../../platform/export.h"
#include "../../platform/place.h"
#include "../../platform/stream.h"
#include "scalar.h"
#include "shape.h"

namespace paddle_lite {

class Storage;

// A strided view of shared storage. Copying a Tensor aliases it. Constness is shallow: it covers
// the view, not the elements, so a temporary view can be an output.
//
// The storage tracks the streams that use it. Whatever reads or writes it through this interface
// is ordered after earlier conflicting use, and it is not reused while a stream may touch it.
// Const members are thread-safe.
class PADDLE_LITE_API Tensor {
 public:
  // No memory and no place, until mutable_data or ShareDataWith. Its dims are [0].
  Tensor() = default;

  bool IsInitialized() const { return storage_ != nullptr; }
  // Throws unless IsInitialized.
  Place place() const;
  DType dtype() const { return dtype_; }
  const Shape& dims() const { return dims_; }
  // A negative index counts from the end.
  std::int64_t dim(int index) const { return dims_[index]; }
  // In elements.
  const Shape& strides() const { return strides_; }
  int rank() const { return dims_.size(); }
  std::int64_t numel() const {
    std::int64_t count = 1;
    for (const std::int64_t dim : dims_) count *= dim;
    return count;
  }
  std::size_t nbytes() const { return static_cast<std::size_t>(numel()) * SizeOf(dtype_); }
  // Whether the elements are dense and in row-major order.
  bool is_contiguous() const;
  // The bytes of the storage that lie before the first element, and those of the whole storage.
  std::size_t offset() const { return static_cast<std::size_t>(offset_); }
  std::size_t capacity() const;
  // Whether both are views of one storage, even if they have no element in common.
  bool IsSharedWith(const Tensor& other) const {
    return storage_ != nullptr && storage_ == other.storage_;
  }

  // The first element, at the tensor's place, once pending work on the elements is done. T is the
  // dtype's type or void. A const T declares a read, which waits only for writes. On a device it
  // also declares use by the work that the caller queues on the context's stream. Ask again after
  // queueing more work on the tensor.
  template <typename T>
  T* data() const {
    return static_cast<T*>(Data(TypeOf<T>(), !std::is_const_v<T>, nullptr));
  }

  // The same for the application's own work on `stream`: it orders the stream after earlier use,
  // and declares use by the work that the caller queues there. docs/tensors.md says when to ask
  // again, and gives the one case in which this blocks on a CUDA stream.
  template <typename T>
  T* data(const Stream& stream) const {
    return static_cast<T*>(Data(TypeOf<T>(), !std::is_const_v<T>, &stream));
  }

  // Views. None copies, and a negative `dim` counts from the end.

  // Indices `begin` up to `end` of one dimension.
  Tensor Slice(std::int64_t begin, std::int64_t end, int dim = 0) const;
  // One index of a dimension, which the result lacks. A negative index counts from the end.
  Tensor Select(std::int64_t index, int dim = 0) const;
  Tensor operator[](std::int64_t index) const { return Select(index); }
  // Consecutive slices that cover the dimension. One size may be -1, for whatever is left.
  std::vector<Tensor> Split(const std::vector<std::int64_t>& sizes, int dim = 0) const;
  // Without one dimension, which must be 1, or without all those that are.
  Tensor Squeeze(int dim) const;
  Tensor Squeeze() const;
  // With a 1 as dimension `dim` of the result.
  Tensor Unsqueeze(int dim) const;
  // Repeats dimensions that are 1, and adds leading ones. A -1 keeps a dimension as it is.
  Tensor Expand(const Shape& dims) const;
  // One dimension may be -1, for whatever is left. Throws if no strides can express the result.
  Tensor Reshape(const Shape& dims) const;
  Tensor Transpose(int dim0, int dim1) const;
  // Dimension i of the result is dimension order[i] of this tensor.
  Tensor Permute(const std::vector<int>& order) const;
  // Any elements of the storage, starting `offset` elements after this tensor's first. The strides
  // and the offset may be negative.
  Tensor AsStrided(const Shape& dims, const Shape& strides, std::int64_t offset = 0) const;
  // The same bytes as another dtype. If its size differs, so does the last dimension, whose
  // elements must be adjacent.
  Tensor View(DType dtype) const;
  // A pinned or CPU tensor's own memory, as a CPU tensor.
  Tensor HostView() const;

  // Paddle's in-place interface. It changes this Tensor and none of its aliases.

  // Changes only the dims of a contiguous tensor; data() throws while the storage is too small.
  Tensor& Resize(const Shape& dims);
  // Makes this a tensor of T on `place` and returns data<T>(). It gets new, uninitialised storage
  // only if it has none, is on another place, or is too small; where an Offloader has the storage,
  // that throws. So does a view that is not aligned for T.
  template <typename T>
  T* mutable_data(const Shape& dims, Place place) {
    return static_cast<T*>(MutableData(dims, DTypeOf<T>(), place, nullptr));
  }
  // The same, but it returns data<T>(stream), so the host does not wait.
  template <typename T>
  T* mutable_data(const Shape& dims, Place place, const Stream& stream) {
    return static_cast<T*>(MutableData(dims, DTypeOf<T>(), place, &stream));
  }
  template <typename T>
  T* mutable_data(Place place) {
    return mutable_data<T>(dims_, place);
  }
  // The same three for a dtype that is known only at run time.
  void* mutable_data(const Shape& dims, Place place, DType dtype) {
    return MutableData(dims, dtype, place, nullptr);
  }
  void* mutable_data(const Shape& dims, Place place, DType dtype, const Stream& stream) {
    return MutableData(dims, dtype, place, &stream);
  }
  void* mutable_data(Place place, DType dtype) { return mutable_data(dims_, place, dtype); }
  // Becomes an alias of `source`, which must have memory.
  Tensor& ShareDataWith(const Tensor& source);

  // Copies, of any strides and between any places and dtypes; docs/tensors.md has the rules for
  // casts. The plain forms have finished when they return. The Async forms run in the order of
  // `stream`, and may wait for it if a tensor is pageable, or the host has to cast or gather one.

  // An alias if nothing would change, else a contiguous copy.
  Tensor To(Place place) const { return To(place, dtype_); }
  Tensor To(DType dtype) const { return To(place(), dtype); }
  Tensor To(Place place, DType dtype) const;
  Tensor ToAsync(Place place, const Stream& stream) const { return ToAsync(place, dtype_, stream); }
  Tensor ToAsync(Place place, DType dtype, const Stream& stream) const;
  // Always a contiguous copy, even on the same place.
  Tensor CopyTo(Place place) const;
  Tensor CopyToAsync(Place place, const Stream& stream) const;
  // Overwrites the elements with those of `source`, which has the same dims and may overlap them.
  void CopyFrom(const Tensor& source) const;
  void CopyFromAsync(const Tensor& source, const Stream& stream) const;

  // Kernels. Each runs on `stream`, by default that of the place's context.

  // A contiguous copy on the same place.
  Tensor Clone(const std::optional<Stream>& stream = {}) const;
  // An alias if the tensor is contiguous, else a Clone.
  Tensor Contiguous(const std::optional<Stream>& stream = {}) const;
  // Throws for a value outside the dtype's range. Complex elements get an imaginary part of 0.
  void Fill(Scalar value, const std::optional<Stream>& stream = {}) const;

  // The only element, from any place, cast to T.
  template <typename T>
  T item() const {
    T value{};
    ReadItem(&value, DTypeOf<T>());
    return value;
  }

 private:
  friend struct TensorAccess;

  template <typename T>
  static constexpr std::optional<DType> TypeOf() {
    if constexpr (std::is_void_v<T>) {
      return std::nullopt;
    } else {
      return DTypeOf<T>();
    }
  }
  void* Data(std::optional<DType> dtype, bool write, const Stream* stream) const;
  void ReadItem(void* value, DType dtype) const;
  void* MutableData(const Shape& dims, DType dtype, Place place, const Stream* stream);
  std::optional<Tensor> ReuseAs(const Shape& dims, DType dtype, Place place) const;

  std::shared_ptr<Storage> storage_;
  std::int64_t offset_ = 0;  // In bytes.
  Shape dims_ = {0};
  Shape strides_ = {1};
  DType dtype_ = DType::kFloat32;
  bool host_view_ = false;
};

// "Tensor([1, 2], shape=[2], dtype=int32, place=cpu)". It waits for the values, and of more than
// 1,000 reads only the ends of each dimension. If they cannot be read, it shows why instead.
PADDLE_LITE_API std::string ToString(const Tensor& tensor);
PADDLE_LITE_API std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace paddle_lite
