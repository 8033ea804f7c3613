// Arithmetic on dimensions and strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "framework/tensor/shape.h"
#include "platform/dtype.h"

namespace paddle_lite {

// The size of a dense tensor. Throws for a negative dimension, and if the dimensions other than
// zero overflow 63 bits of bytes.
std::size_t CheckedBytes(const Shape& dims, DType dtype);

// Row-major, for dimensions that CheckedBytes accepts.
Shape ContiguousStrides(const Shape& dims);
// The same into `strides`, which has that rank.
inline void SetContiguousStrides(const Shape& dims, Shape& strides) {
  std::int64_t stride = 1;
  for (int i = dims.size() - 1; i >= 0; --i) {
    strides[i] = stride;
    stride *= std::max<std::int64_t>(dims[i], 1);
  }
}

inline bool IsContiguous(const Shape& dims, const Shape& strides) {
  std::int64_t expected = 1;
  for (int i = dims.size() - 1; i >= 0; --i) {
    if (dims[i] != 1 && strides[i] != expected) return std::count(dims.begin(), dims.end(), 0) > 0;
    expected *= dims[i];
  }
  return true;
}

// The number of elements, if the strides are exactly row-major, and otherwise -1.
inline std::int64_t CountIfRowMajor(const Shape& dims, const Shape& strides) {
  std::int64_t count = 1;
  for (int i = dims.size() - 1; i >= 0; --i) {
    if (strides[i] != count) return -1;
    count *= dims[i];
  }
  return count;
}

// The elements that a view reaches, counted from its first: `begin` is 0 or less, and `end` is one
// past the last. Both are 0 for a view with no elements.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

inline Extent ExtentOf(const Shape& dims, const Shape& strides) {
  Extent extent = {0, 1};
  for (int i = 0; i < dims.size(); ++i) {
    if (dims[i] == 0) return {};
    const std::int64_t reach = (dims[i] - 1) * strides[i];
    if (reach < 0) {
      extent.begin += reach;
    } else {
      extent.end += reach;
    }
  }
  return extent;
}

// Throws unless there is one stride a dimension and the view's extent fits 63 bits of bytes.
void CheckStrides(const Shape& dims, const Shape& strides, DType dtype);

// Strides under which the same elements, in the same order, have `new_dims`, if there are any.
std::optional<Shape> ReshapedStrides(const Shape& dims, const Shape& strides,
                                     const Shape& new_dims);

// `dims` with one of them replaced.
inline Shape With(Shape dims, int dim, std::int64_t length) {
  dims[dim] = length;
  return dims;
}

// `dim` from 0, where a negative one counts from the end. Throws if `dims` lacks it.
int CheckedDim(int dim, const Shape& dims);

}  // namespace paddle_lite
