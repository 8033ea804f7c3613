#include "paddle_lite/python/views.h"

#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <utility>
#include <variant>
#include <vector>

#include "paddle_lite/python/arguments.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/indexing.h"

namespace paddle_lite::python {
namespace {

using Sizes = std::vector<std::int64_t>;

// f(2, 3) and f((2, 3)) alike.
Shape Unpack(const nb::args& values) {
  return ToShape({values.size() == 1 ? nb::handle(values[0]) : nb::handle(values)});
}

Tensor Permute(const Tensor& self, const nb::args& dims) {
  std::vector<int> order;
  for (const std::int64_t dim : Unpack(dims)) {
    if (!std::in_range<int>(dim)) Raise(PyExc_IndexError, "There is no dimension ", dim, ".");
    order.push_back(static_cast<int>(dim));
  }
  return self.Permute(order);
}

std::vector<Tensor> SplitInto(const Tensor& self, const std::variant<std::int64_t, Sizes>& sizes,
                              int dim) {
  if (const Sizes* listed = std::get_if<Sizes>(&sizes)) return self.Split(*listed, dim);
  const std::int64_t size = std::get<std::int64_t>(sizes);
  if (size <= 0) Raise(PyExc_ValueError, "The size of a part must be positive, not ", size, ".");
  const std::int64_t length = self.dim(dim);
  Sizes equal(length / size, size);
  if (length % size != 0 || length == 0) equal.push_back(length % size);
  return self.Split(equal, dim);
}

Tensor ViewAs(const Tensor& self, DTypeArg dtype) {
  PyObject* const given = dtype.object.ptr();
  if (PyLong_Check(given) || PyTuple_Check(given) || PyList_Check(given)) {
    Raise(PyExc_TypeError, "view() takes a dtype. For another shape, call reshape().");
  }
  return self.View(ToDType(dtype));
}

}  // namespace

void BindViews(nb::class_<Tensor>& tensor) {
  tensor
      .def("__getitem__", Index, "index"_a.none(),
           "A view, by ints, slices with a positive step, None and `...`.")
      .def(
          "select",
          [](const Tensor& self, int dim, std::int64_t index) { return self.Select(index, dim); },
          "dim"_a, "index"_a, "A view of one index of a dimension, which it lacks.")
      .def("split", SplitInto, "sizes"_a, "dim"_a = 0,
           "Views that cover a dimension: of those sizes, of which one may be -1, or of that one\n"
           "size but for the last.")
      .def(
          "squeeze",
          [](const Tensor& self, std::optional<int> dim) {
            return dim ? self.Squeeze(*dim) : self.Squeeze();
          },
          "dim"_a = nb::none(),
          "A view without one dimension, which must be 1, or without all those that are.")
      .def("unsqueeze", &Tensor::Unsqueeze, "dim"_a, "A view with a 1 as dimension `dim`.")
      .def(
          "expand",
          [](const Tensor& self, const nb::args& shape) { return self.Expand(Unpack(shape)); },
          nb::sig("def expand(self, *shape: int | collections.abc.Sequence[int]) -> Tensor"),
          "A view that repeats dimensions that are 1, and adds leading ones. -1 keeps a dimension.")
      .def(
          "reshape",
          [](const Tensor& self, const nb::args& shape) { return self.Reshape(Unpack(shape)); },
          nb::sig("def reshape(self, *shape: int | collections.abc.Sequence[int]) -> Tensor"),
          "A view with another shape, in which one dimension may be -1. It never copies.")
      .def("transpose", &Tensor::Transpose, "dim0"_a, "dim1"_a,
           "A view with two dimensions swapped.")
      .def("permute", Permute,
           nb::sig("def permute(self, *dims: int | collections.abc.Sequence[int]) -> Tensor"),
           "A view whose dimension i is this tensor's dims[i].")
      .def(
          "as_strided",
          [](const Tensor& self, ShapeArg shape, ShapeArg strides, std::int64_t offset) {
            return self.AsStrided(ToShape(shape), ToShape(strides), offset);
          },
          "shape"_a, "strides"_a, nb::kw_only(), "offset"_a = 0,
          "A view of any elements of the storage, from `offset` elements after this tensor's "
          "first.")
      .def("view", ViewAs, "dtype"_a,
           "A view of the same bytes as another dtype. If its size differs, so does the last\n"
           "dimension.")
      .def("host_view", &Tensor::HostView, "A pinned tensor's own memory, as a CPU tensor.");
}

}  // namespace paddle_lite::python
