#include "paddle_lite/python/arguments.h"

#include <string_view>
#include <vector>

#include "paddle_lite/python/errors.h"

namespace paddle_lite::python {
namespace {

// Parses each spelling once: parsing would cost a third of a small allocation. Needs the GIL.
template <typename Value, Value (*kParse)(std::string_view)>
Value ParseOnce(nb::handle name) {
  constexpr std::size_t kMostSpellings = 256;
  static constinit PyObject* positions = nullptr;
  static constinit std::vector<Value>* values = nullptr;
  if (positions == nullptr) {
    values = new std::vector<Value>;
    positions = nb::dict().release().ptr();
  }
  if (PyObject* position = PyDict_GetItem(positions, name.ptr())) {
    return (*values)[PyLong_AsSize_t(position)];
  }
  const Value value = kParse(ToText(name));
  if (const std::size_t position = values->size(); position < kMostSpellings) {
    values->push_back(value);
    nb::borrow<nb::dict>(positions)[name] = position;
  }
  return value;
}

std::int64_t ToDimension(nb::handle dimension) {
  const Py_ssize_t value = PyNumber_AsSsize_t(dimension.ptr(), PyExc_OverflowError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

// PyTorch has two more spellings than ParsePlace.
Place PlaceNamed(std::string_view name) {
  if (name == "cpu:0") return CPUPlace();
  if (name == "cuda" || name == "gpu") {
    Raise(PyExc_ValueError, Quote(name),
          " is not a place, since paddle_lite has no current device. Give an index, as in cuda:0.");
  }
  return ParsePlace(name);
}

}  // namespace

int ToInt(nb::handle value, const char* name) {
  if (int result = 0; nb::try_cast(value, result)) return result;
  Raise(PyExc_TypeError, name, " must be an int of 32 bits, not ", nb::repr(value).c_str(), ".");
}

double ToFloat(nb::handle value, const char* name) {
  if (double result = 0; nb::try_cast(value, result)) return result;
  Raise(PyExc_TypeError, name, " must be a float, not ", TypeName(value), ".");
}

OptionalStream ToStream(nb::handle stream) {
  if (stream.is_none()) return std::nullopt;
  if (nb::isinstance<Stream>(stream)) return nb::cast<Stream>(stream);
  Raise(PyExc_TypeError, "stream must be a paddle_lite.Stream or None, not ", TypeName(stream),
        ". Stream.borrow takes another framework's handle.");
}

std::string ToText(nb::handle object) {
  const nb::str text(object);
  Py_ssize_t size = 0;
  const char* const bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<std::size_t>(size)};
}

Place ToPlace(PlaceArg place) {
  if (PyUnicode_Check(place.object.ptr())) return ParseOnce<Place, PlaceNamed>(place.object);
  // torch.device prints as "cuda:0", and Paddle's places as "Place(gpu:0)".
  std::string name = ToText(place.object);
  if (name.starts_with("Place(") && name.ends_with(')')) name = name.substr(6, name.size() - 7);
  return PlaceNamed(name);
}

DType ToDType(DTypeArg dtype) {
  const nb::handle object = dtype.object;
  if (PyUnicode_Check(object.ptr())) return ParseOnce<DType, ParseDType>(object);
  if (object.is(nb::handle(reinterpret_cast<PyObject*>(&PyFloat_Type)))) {
    Raise(PyExc_TypeError, "The type float is not a dtype. Say 'float32' or 'float64'.");
  }
  if (object.is(nb::handle(reinterpret_cast<PyObject*>(&PyComplex_Type)))) {
    Raise(PyExc_TypeError, "The type complex is not a dtype. Say 'complex64' or 'complex128'.");
  }
  // numpy.float32 is a class. The others print as "float32" or "torch.float32".
  const std::string name = object.is_type() ? ToText(object.attr("__name__")) : ToText(object);
  return ParseDType(std::string_view{name}.substr(name.rfind('.') + 1));
}

Shape ToShape(ShapeArg shape) {
  PyObject* const object = shape.object.ptr();
  Shape dims;
  if (PyTuple_Check(object)) {
    for (const nb::handle dim : nb::borrow<nb::tuple>(object)) dims.push_back(ToDimension(dim));
  } else if (PySequence_Check(object) != 0 && !PyUnicode_Check(object)) {
    for (const nb::handle dim : nb::tuple(shape.object)) dims.push_back(ToDimension(dim));
  } else if (PyIndex_Check(object) != 0) {
    dims.push_back(ToDimension(object));
  } else {
    Raise(PyExc_TypeError, "A shape is an int or a sequence of ints, not ", TypeName(object), ".");
  }
  return dims;
}

Scalar ToScalar(ScalarArg value) {
  // A framework's scalar says through item() whether it is whole.
  const nb::object number =
      nb::hasattr(value.object, "item") ? value.object.attr("item")() : nb::borrow(value.object);
  if (PyIndex_Check(number.ptr()) != 0) {
    const nb::int_ whole(number);
    if (std::int64_t fits = 0; nb::try_cast(whole, fits)) return fits;
    if (std::uint64_t fits = 0; nb::try_cast(whole, fits)) return fits;
  }
  const double real = PyFloat_AsDouble(number.ptr());
  if (real == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return real;
}

ShapeTuple ToTuple(const Shape& shape) {
  nb::list values;
  for (const std::int64_t value : shape) values.append(value);
  return ShapeTuple(nb::tuple(values));
}

}  // namespace paddle_lite::python
