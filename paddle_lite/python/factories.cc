#include "framework/tensor/factories.h"

#include "framework/tensor/internal.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/errors.h"

namespace paddle_lite::python {
namespace {

// On the CPU, a smaller allocation is over too soon to be worth releasing the GIL for. Elsewhere
// any may wait for a device, at the pool's limit.
constexpr std::size_t kLongAllocation = std::size_t{16} << 20;

std::size_t BytesOf(const Shape& dims, DType dtype) {
  return Raising(ErrorCode::kOutOfRange, PyExc_OverflowError,
                 [&] { return CheckedBytes(dims, dtype); });
}

Tensor Allocate(const Shape& dims, DType dtype, Place place, const OptionalStream& stream = {}) {
  const auto make = [&] {
    return stream ? Empty(dims, dtype, place, *stream) : Empty(dims, dtype, place);
  };
  const bool quick = BytesOf(dims, dtype) < kLongAllocation && is_cpu_place(place);
  return quick ? make() : ResultWithoutGil(make);
}

Tensor Filled(ShapeArg shape, Scalar value, DTypeArg dtype, PlaceArg place,
              const OptionalStream& stream) {
  const auto fill = [&, dims = ToShape(shape), type = ToDType(dtype), where = ToPlace(place)] {
    return Full(dims, value, type, where, stream);
  };
  return Raising(ErrorCode::kOutOfRange, PyExc_OverflowError,
                 [&] { return ResultWithoutGil(fill); });
}

}  // namespace

void BindFactories(nb::module_& module) {
  module.def(
      "empty",
      [](ShapeArg shape, DTypeArg dtype, PlaceArg place, const OptionalStream& stream) {
        return Allocate(ToShape(shape), ToDType(dtype), ToPlace(place), stream);
      },
      "shape"_a, "dtype"_a = "float32", nb::kw_only(), "place"_a, "stream"_a = nb::none(),
      "A contiguous, uninitialised tensor. `stream` is the one that will use it first.");
  module.def(
      "full",
      [](ShapeArg shape, ScalarArg value, DTypeArg dtype, PlaceArg place,
         const OptionalStream& stream) {
        return Filled(shape, ToScalar(value), dtype, place, stream);
      },
      "shape"_a, "value"_a, "dtype"_a = "float32", nb::kw_only(), "place"_a,
      "stream"_a = nb::none(), "A contiguous tensor with `value` in every element.");
  module.def(
      "zeros",
      [](ShapeArg shape, DTypeArg dtype, PlaceArg place, const OptionalStream& stream) {
        return Filled(shape, 0, dtype, place, stream);
      },
      "shape"_a, "dtype"_a = "float32", nb::kw_only(), "place"_a, "stream"_a = nb::none(),
      "A contiguous tensor of zeros.");
  module.def(
      "pin_empty",
      [](ShapeArg shape, DTypeArg dtype) {
        return Allocate(ToShape(shape), ToDType(dtype), CUDAPinnedPlace());
      },
      "shape"_a, "dtype"_a = "float32", "An uninitialised tensor, made directly in pinned memory.");
  module.def(
      "pin_empty_like",
      [](TensorArg other) {
        const Tensor like = CallOperands().Take(other);
        return Allocate(like.dims(), like.dtype(), CUDAPinnedPlace());
      },
      "other"_a, "pin_empty with the shape and the dtype of `other`.");
  module.def("from_dlpack", FromObject, "tensor"_a,
             "A Tensor over the memory of any DLPack producer or capsule, which it keeps alive.");
}

}  // namespace paddle_lite::python
