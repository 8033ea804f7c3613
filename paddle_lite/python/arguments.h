// Arguments that the bindings convert themselves, so that an error can name its cause.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>
#include <concepts>
#include <optional>
#include <string>

#include "framework/tensor/tensor.h"

namespace paddle_lite::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

// Any object, which the stubs and the signatures show as `kType`.
template <auto kType>
struct Typed {
  nb::handle object;
};

using nb::detail::const_name;
using PlaceArg = Typed<const_name("paddle_lite.typing.PlaceLike")>;
using DTypeArg = Typed<const_name("paddle_lite.typing.DTypeLike")>;
using ShapeArg = Typed<const_name("int | collections.abc.Sequence[int]")>;
using ScalarArg = Typed<const_name("bool | int | float")>;
using TensorArg = Typed<const_name("paddle_lite.typing.TensorLike")>;
using TensorsArg = Typed<const_name(
    "collections.abc.Iterable[paddle_lite.typing.TensorLike] | paddle_lite.typing.TensorLike")>;
using OptionalStream = std::optional<Stream>;

// For the arguments of a call on a group, which nanobind must not refuse: see ConvertOrRefuse.
int ToInt(nb::handle value, const char* name);
double ToFloat(nb::handle value, const char* name);
OptionalStream ToStream(nb::handle stream);

// Matches a call's arguments with parameters, or raises TypeError. `format` is that of
// PyArg_ParseTupleAndKeywords, with an O for each of `values`. Those not given keep their value.
template <std::same_as<PyObject>... Objects>
void ReadArguments(const nb::args& args, const nb::kwargs& keywords, const char* format,
                   const std::array<const char*, sizeof...(Objects) + 1>& names,
                   Objects*&... values) {
  if (PyArg_ParseTupleAndKeywords(args.ptr(), keywords.ptr(), format,
                                  const_cast<char**>(names.data()), &values...) == 0) {
    throw nb::python_error();
  }
}

// str(object) in UTF-8. Raises UnicodeEncodeError for a lone surrogate.
std::string ToText(nb::handle object);

// A name, or another framework's object for the same thing.
Place ToPlace(PlaceArg place);
DType ToDType(DTypeArg dtype);
Shape ToShape(ShapeArg shape);
Scalar ToScalar(ScalarArg value);

using ShapeTuple = nb::typed<nb::tuple, int, nb::ellipsis>;
ShapeTuple ToTuple(const Shape& shape);

}  // namespace paddle_lite::python

namespace nanobind::detail {

template <auto kType>
struct type_caster<paddle_lite::python::Typed<kType>> {
  NB_TYPE_CASTER(paddle_lite::python::Typed<kType>, kType)

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = source;
    return true;
  }
};

}  // namespace nanobind::detail
