#include "paddle_lite/python/indexing.h"

#include "paddle_lite/python/errors.h"

namespace paddle_lite::python {
namespace {

namespace nb = nanobind;

// PyTorch lets any tensor of one int or bool pass for an int, though as an index it means more.
bool IsPosition(nb::handle index) {
  if (PyLong_Check(index.ptr())) return !PyBool_Check(index.ptr());
  if (PyIndex_Check(index.ptr()) == 0) return false;
  if (!nb::hasattr(index, "ndim") || !nb::hasattr(index, "item")) return true;
  return nb::cast<int>(index.attr("ndim")) == 0 && !nb::isinstance<nb::bool_>(index.attr("item")());
}

// Walks through the tensor's dimensions, and builds the view's.
class Indexer {
 public:
  explicit Indexer(const Tensor& tensor) : tensor_(tensor) {}

  void Keep(int count) {
    for (; count > 0; --count, ++dim_) Add(size(), stride());
  }

  void Insert() { Add(1, 1); }

  void Slice(nb::handle slice) {
    Py_ssize_t begin = 0;
    Py_ssize_t end = 0;
    Py_ssize_t step = 0;
    if (PySlice_Unpack(slice.ptr(), &begin, &end, &step) != 0) throw nb::python_error();
    if (step < 0) Raise(PyExc_ValueError, "A slice's step must be positive, not ", step, ".");
    const Py_ssize_t length = PySlice_AdjustIndices(size(), &begin, &end, step);
    first_ += begin * stride();
    Add(length, length > 1 ? step * stride() : stride());
    ++dim_;
  }

  void Select(nb::handle index) {
    if (!IsPosition(index)) {
      Raise(PyExc_TypeError, "An index is an int, a slice, None or ..., not ", TypeName(index),
            ".");
    }
    const Py_ssize_t position = PyNumber_AsSsize_t(index.ptr(), PyExc_IndexError);
    if (position == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    if (position < -size() || position >= size()) {
      Raise(PyExc_IndexError, "Index ", position, " is outside dimension ", dim_, " of shape ",
            tensor_.dims(), ".");
    }
    first_ += (position < 0 ? position + size() : position) * stride();
    ++dim_;
  }

  Tensor Finish() {
    Keep(tensor_.rank() - dim_);
    return tensor_.AsStrided(dims_, strides_, first_);
  }

 private:
  std::int64_t size() const { return tensor_.dims()[dim_]; }
  std::int64_t stride() const { return tensor_.strides()[dim_]; }

  void Add(std::int64_t size, std::int64_t stride) {
    dims_.push_back(size);
    strides_.push_back(stride);
  }

  const Tensor& tensor_;
  int dim_ = 0;
  std::int64_t first_ = 0;  // In elements.
  Shape dims_;
  Shape strides_;
};

}  // namespace

Tensor Index(const Tensor& tensor, nb::handle index) {
  const nb::tuple parts =
      PyTuple_Check(index.ptr()) ? nb::borrow<nb::tuple>(index) : nb::make_tuple(index);
  int ellipses = 0;
  int named = 0;
  for (const nb::handle part : parts) {
    if (part.ptr() == Py_Ellipsis) {
      ++ellipses;
    } else if (!part.is_none()) {
      ++named;
    }
  }
  if (ellipses > 1) Raise(PyExc_IndexError, "An index can have only one ellipsis.");
  if (named > tensor.rank()) {
    Raise(PyExc_IndexError, named, " indices are too many for shape ", tensor.dims(), ".");
  }
  Indexer indexer(tensor);
  for (const nb::handle part : parts) {
    if (part.is_none()) {
      indexer.Insert();
    } else if (part.ptr() == Py_Ellipsis) {
      indexer.Keep(tensor.rank() - named);
    } else if (PySlice_Check(part.ptr())) {
      indexer.Slice(part);
    } else {
      indexer.Select(part);
    }
  }
  return indexer.Finish();
}

}  // namespace paddle_lite::python
