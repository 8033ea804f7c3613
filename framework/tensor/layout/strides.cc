#include "framework/tensor/layout/strides.h"

#include "platform/internal.h"

namespace paddle_lite {

std::size_t CheckedBytes(const Shape& dims, DType dtype) {
  auto bytes = static_cast<std::int64_t>(SizeOf(dtype));
  bool empty = false;
  for (const std::int64_t dim : dims) {
    if (dim < 0) Fail(ErrorCode::kInvalidArgument, "Shape ", dims, " has a negative dimension.");
    empty = empty || dim == 0;
    if (dim != 0 && __builtin_mul_overflow(bytes, dim, &bytes)) {
      Fail(ErrorCode::kOutOfRange, "Shape ", dims, " of ", dtype,
           " is too large: its size in bytes overflows 64 bits.");
    }
  }
  return empty ? 0 : static_cast<std::size_t>(bytes);
}

Shape ContiguousStrides(const Shape& dims) {
  Shape strides = dims;
  SetContiguousStrides(dims, strides);
  return strides;
}

void CheckStrides(const Shape& dims, const Shape& strides, DType dtype) {
  if (strides.size() != dims.size()) {
    Fail(ErrorCode::kInvalidArgument, "Strides ", strides, " do not match shape ", dims,
         ": give one for each dimension.");
  }
  double reach = 0;
  for (int i = 0; i < dims.size(); ++i) {
    reach += std::abs(static_cast<double>(strides[i])) * static_cast<double>(dims[i]);
  }
  if (reach * static_cast<double>(SizeOf(dtype)) >= 0x1p62) {
    Fail(ErrorCode::kOutOfRange, "Strides ", strides, " of shape ", dims,
         " reach past any address space.");
  }
}

std::optional<Shape> ReshapedStrides(const Shape& dims, const Shape& strides,
                                     const Shape& new_dims) {
  Shape result = ContiguousStrides(new_dims);
  if (IsContiguous(dims, strides)) return result;
  // Going outwards, `run` elements lie `stride` apart. Each new dimension takes a factor of the
  // run, which grows by an old dimension only if that carries on at the same spacing.
  std::int64_t run = 1;
  std::int64_t stride = 1;
  int old = dims.size() - 1;
  for (int i = new_dims.size() - 1; i >= 0; --i) {
    for (; run % new_dims[i] != 0; --old) {
      if (dims[old] == 1) continue;
      if (run == 1) stride = strides[old];
      if (strides[old] != run * stride) return std::nullopt;
      run *= dims[old];
    }
    result[i] = stride;
    stride *= new_dims[i];
    run /= new_dims[i];
  }
  return result;
}

int CheckedDim(int dim, const Shape& dims) {
  if (dim < -dims.size() || dim >= dims.size()) {
    Fail(ErrorCode::kOutOfRange, "A tensor of shape ", dims, " has no dimension ", dim, ".");
  }
  return dim < 0 ? dim + dims.size() : dim;
}

}  // namespace paddle_lite
