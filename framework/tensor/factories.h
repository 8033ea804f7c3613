// Making tensors, and reading them back into plain C++.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "../../platform/export.h"
#include "tensor.h"

namespace paddle_lite {

// A contiguous, uninitialised tensor, made directly on `place`. Name the stream that will use a
// device tensor first, and it need not wait for the context's.
PADDLE_LITE_API Tensor Empty(const Shape& dims, DType dtype, Place place);
PADDLE_LITE_API Tensor Empty(const Shape& dims, DType dtype, Place place, const Stream& stream);

// Empty, and then Tensor::Fill.
PADDLE_LITE_API Tensor Full(const Shape& dims, Scalar value, DType dtype, Place place,
                            const std::optional<Stream>& stream = {});
PADDLE_LITE_API Tensor Zeros(const Shape& dims, DType dtype, Place place,
                             const std::optional<Stream>& stream = {});

// Empty on the pinned place.
PADDLE_LITE_API Tensor PinEmpty(const Shape& dims, DType dtype);
PADDLE_LITE_API Tensor PinEmptyLike(const Tensor& other);

struct WrapOptions {
  // In elements, of any sign. Contiguous if not given.
  std::optional<Shape> strides = std::nullopt;
  // Called once with `data` when the last view is gone. It must not throw. If a stream that may
  // still use the memory is being captured into a graph by then, a later Wrap with a deleter calls
  // it.
  std::function<void(void* data)> deleter = {};
  // Whatever would write the tensor throws.
  bool read_only = false;
};

// A tensor over the application's own memory, which has no work pending and counts against no
// limit. Only a device's must be aligned for `dtype`, and for any other data<T> checks it. Dropping
// the last view waits for the streams that still use it. If Wrap throws, the memory is still the
// caller's.
PADDLE_LITE_API Tensor Wrap(void* data, const Shape& dims, DType dtype, Place place,
                            WrapOptions options = {});

// Const memory is read-only, whatever the options say.
template <typename T>
requires std::is_const_v<T> Tensor Wrap(T* data, const Shape& dims, DType dtype, Place place,
                                        WrapOptions options = {}) {
  options.read_only = true;
  return Wrap(const_cast<std::remove_const_t<T>*>(data), dims, dtype, place, std::move(options));
}

// A one-dimensional copy of `values` on `place`.
template <typename T>
Tensor FromVector(const std::vector<T>& values, Place place) {
  const Shape dims = {static_cast<std::int64_t>(values.size())};
  Tensor result = Empty(dims, DTypeOf<T>(), place);
  if constexpr (std::is_same_v<T, bool>) {
    std::vector<std::uint8_t> bytes(values.begin(), values.end());
    result.CopyFrom(Wrap(bytes.data(), dims, DType::kBool, CPUPlace()));
  } else {
    result.CopyFrom(Wrap(values.data(), dims, DTypeOf<T>(), CPUPlace()));
  }
  return result;
}

template <typename T>
Tensor FromVector(std::initializer_list<T> values, Place place) {
  return FromVector(std::vector<T>(values), place);
}

// The elements of `tensor`, from any place, in row-major order and cast to T.
template <typename T>
std::vector<T> ToVector(const Tensor& tensor) {
  std::vector<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>> values(tensor.numel());
  Wrap(values.data(), tensor.dims(), DTypeOf<T>(), CPUPlace()).CopyFrom(tensor);
  if constexpr (std::is_same_v<T, bool>) {
    return {values.begin(), values.end()};
  } else {
    return values;
  }
}

}  // namespace paddle_lite
