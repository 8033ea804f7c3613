#include <nanobind/stl/complex.h>
#include <nanobind/stl/pair.h>

#include <complex>
#include <utility>
#include <vector>

#include "framework/interop/internal.h"
#include "framework/ops/indexing.h"
#include "framework/ops/internal.h"
#include "framework/tensor/factories.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/capsules.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/spellings.h"
#include "paddle_lite/python/views.h"

namespace paddle_lite::python {
namespace {

using Self = nb::pointer_and_handle<Tensor>;
using SelfResult = nb::typed<nb::object, Tensor>;

// PyTorch's to() takes a dtype in the same position.
Place ToDestination(PlaceArg place) {
  try {
    return ToPlace(place);
  } catch (const Error& error) {
    Raise(PyExc_ValueError, error.what(), " To change only the dtype, say to(dtype=...).");
  }
}

Tensor To(const Tensor& self, std::optional<PlaceArg> place, std::optional<DTypeArg> dtype,
          const OptionalStream& stream) {
  const Place where = place ? ToDestination(*place) : self.place();
  const DType type = dtype ? ToDType(*dtype) : self.dtype();
  CallOperands call(stream);
  call.Take(self);
  return call.Result(
      [&] { return stream ? self.ToAsync(where, type, *stream) : self.To(where, type); });
}

SelfResult CopyFrom(Self self, TensorArg source, const OptionalStream& stream) {
  CallOperands call(stream);
  const Tensor to = call.Take(*self.p, CallOperands::Use::kWrite);
  const Tensor from = call.Take(source);
  call.Run([&] {
    if (stream) {
      to.CopyFromAsync(from, *stream);
    } else {
      to.CopyFrom(from);
    }
  });
  return nb::borrow<SelfResult>(self.h);
}

SelfResult Fill(Self self, ScalarArg value, const OptionalStream& stream) {
  const Scalar scalar = ToScalar(value);
  CallOperands call(stream);
  const Tensor tensor = call.Take(*self.p, CallOperands::Use::kWrite);
  Raising(ErrorCode::kOutOfRange, PyExc_OverflowError,
          [&] { call.Run([&] { tensor.Fill(scalar, call.stream(tensor.place())); }); });
  return nb::borrow<SelfResult>(self.h);
}

Tensor SelectByIndex(const Tensor& self, int dim, TensorArg index, const OptionalStream& stream) {
  CallOperands call(stream);
  call.Take(self);
  const Tensor indices = call.Take(index);
  return call.Result([&] { return IndexSelect(self, indices, dim, call.stream(self.place())); });
}

SelfResult CopyByIndex(Self self, int dim, TensorArg index, TensorArg source,
                       const OptionalStream& stream) {
  CallOperands call(stream);
  const Tensor to = call.Take(*self.p, CallOperands::Use::kWrite);
  const Tensor indices = call.Take(index);
  const Tensor from = call.Take(source);
  call.Run([&] { IndexCopy(to, indices, from, dim, call.stream(to.place())); });
  return nb::borrow<SelfResult>(self.h);
}

template <Tensor (Tensor::*kKernel)(const OptionalStream&) const>
Tensor RunKernel(const Tensor& self, const OptionalStream& stream) {
  CallOperands call(stream);
  call.Take(self);
  return call.Result([&] { return (self.*kKernel)(call.stream(self.place())); });
}

template <typename T>
nb::object Nest(const T*& next, std::span<const std::int64_t> dims) {
  if (dims.empty()) return nb::cast(*next++);
  nb::list rows;
  for (std::int64_t i = 0; i < dims[0]; ++i) rows.append(Nest(next, dims.subspan(1)));
  return rows;
}

template <typename T>
nb::object ListOf(const Tensor& self, const Shape& dims) {
  const auto values = std::make_unique<T[]>(self.numel());
  CallOperands call;
  call.Take(self);
  call.Run([&] { Wrap(values.get(), self.dims(), DTypeOf<T>(), CPUPlace()).CopyFrom(self); });
  const T* next = values.get();
  return Nest(next, {dims.begin(), dims.end()});
}

// The elements, as nested lists of shape `dims`.
nb::object Values(const Tensor& self, const Shape& dims) {
  if (IsComplex(self.dtype())) return ListOf<std::complex<double>>(self, dims);
  if (IsFloating(self.dtype())) return ListOf<double>(self, dims);
  if (self.dtype() == DType::kUInt64) return ListOf<std::uint64_t>(self, dims);
  if (self.dtype() != DType::kBool) return ListOf<std::int64_t>(self, dims);
  return ListOf<bool>(self, dims);
}

nb::object Item(const Tensor& self) {
  if (self.numel() != 1) {
    Raise(PyExc_ValueError, "Only a tensor of one element is a number, not one of shape ",
          self.dims(), ".");
  }
  return Values(self, {});
}

nb::object Format(Self self, const nb::str& spec) {
  if (self.p->rank() > 0 && nb::len(spec) == 0) return nb::repr(self.h);
  return Item(*self.p).attr("__format__")(spec);
}

std::string Repr(const Tensor& self) {
  std::string values;
  try {
    CallOperands call;
    call.Take(self);
    call.Run([&] { values = SpellAsPython(FormatValues(self)); });
  } catch (const std::exception&) {
    values = "<unreadable>";  // Its framework has freed the memory, or is capturing a graph.
  }
  return StrCat("Tensor(", values, ", shape=", nb::repr(ToTuple(self.dims())).c_str(), ", dtype='",
                self.dtype(), "', place='", self.place(), "')");
}

bool Compare(const Tensor& /*self*/, nb::handle /*other*/) {
  Raise(PyExc_TypeError,
        "A Tensor has no ==, != or `in`. Compare its item() or tolist(), or use `is`.");
}

std::int64_t Length(const Tensor& self) {
  if (self.rank() == 0) Raise(PyExc_TypeError, "A tensor of shape () has no length.");
  return self.dims()[0];
}

nb::object ToArray(Self self, nb::handle dtype, nb::handle copy) {
  if (is_gpu_place(self.p->place())) {
    Raise(PyExc_TypeError, "NumPy cannot view a tensor on ", self.p->place(),
          ". Call to('cpu') first.");
  }
  if (const DType type = self.p->dtype();
      type == DType::kBFloat16 || (IsFloating(type) && SizeOf(type) == 1)) {
    Raise(PyExc_TypeError, "NumPy has no ", type, ". ",
          CanCast(DType::kFloat32, type) ? "Call to(dtype='float32') first."
                                         : "View its bytes as uint8 in PyTorch.");
  }
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::object array = numpy.attr("from_dlpack")(self.h);
  if (copy.is_none()) return numpy.attr("asarray")(array, dtype);
  return numpy.attr("array")(array, dtype, "copy"_a = copy);
}

void BindFacts(nb::class_<Tensor>& tensor) {
  tensor
      .def_prop_ro(
          "shape", [](const Tensor& self) { return ToTuple(self.dims()); }, "The dimensions.")
      .def_prop_ro(
          "strides", [](const Tensor& self) { return ToTuple(self.strides()); }, "In elements.")
      .def_prop_ro("ndim", &Tensor::rank, "The number of dimensions, at most 9.")
      .def_prop_ro(
          "dtype", [](const Tensor& self) { return ToString(self.dtype()); },
          "A name, such as 'bfloat16'.")
      .def_prop_ro(
          "place", [](const Tensor& self) { return ToString(self.place()); },
          "'cpu', 'pinned' or 'cuda:N'.")
      .def_prop_ro("nbytes", &Tensor::nbytes, "The bytes of the elements.")
      .def_prop_ro("read_only", interop::IsReadOnly,
                   "Whether its owner or an Offloader forbids writing.")
      .def("numel", &Tensor::numel, "The number of elements.")
      .def("is_contiguous", &Tensor::is_contiguous, "Whether it is dense and row-major.")
      .def("data_ptr", interop::AddressOf, "The first element's address. It waits for nothing.")
      .def_prop_ro("offset", &Tensor::offset,
                   "The bytes of the storage that lie before the first element.")
      .def_prop_ro("capacity", &Tensor::capacity, "The bytes of the whole storage.")
      .def("is_shared_with", &Tensor::IsSharedWith, "other"_a,
           "Whether both are views of one storage.")
      .def("__len__", Length)
      .def("__iter__",
           [](nb::handle_t<Tensor> self) {
             Length(nb::cast<const Tensor&>(self));
             return nb::steal<nb::typed<nb::iterator, Tensor>>(PySeqIter_New(self.ptr()));
           })
      .def("__eq__", Compare, "other"_a.none())
      .def("__ne__", Compare, "other"_a.none())
      .def("__contains__", Compare, "other"_a.none())
      .def("__hash__",
           [](nb::handle self) {
             return reinterpret_cast<hashfunc>(PyType_GetSlot(&PyBaseObject_Type, Py_tp_hash))(
                 self.ptr());
           })
      .def("__repr__", Repr);
}

void BindCopies(nb::class_<Tensor>& tensor) {
  tensor
      .def("to", To, "place"_a = nb::none(), "dtype"_a = nb::none(), nb::kw_only(),
           "stream"_a = nb::none(),
           "An alias if nothing would change, else a contiguous copy. Without a stream, the copy\n"
           "has finished when it returns.")
      .def("copy_", CopyFrom, "source"_a, nb::kw_only(), "stream"_a = nb::none(),
           "Overwrites the elements from a tensor of the same shape, and any dtype and place.\n"
           "Without a stream, the copy has finished when it returns.")
      .def("fill_", Fill, "value"_a, nb::kw_only(), "stream"_a = nb::none(),
           "Sets every element. Raises OverflowError if the dtype cannot hold the value.")
      .def("clone", RunKernel<&Tensor::Clone>, nb::kw_only(), "stream"_a = nb::none(),
           "A contiguous copy on the same place.")
      .def("contiguous", RunKernel<&Tensor::Contiguous>, nb::kw_only(), "stream"_a = nb::none(),
           "An alias if the tensor is contiguous, else a clone.")
      .def("index_select", SelectByIndex, "dim"_a, "index"_a, nb::kw_only(),
           "stream"_a = nb::none(),
           "A contiguous copy whose slice i along `dim` is this tensor's slice index[i]. An index\n"
           "out of range raises IndexError: on a device, when the result is read.")
      .def("index_copy_", CopyByIndex, "dim"_a, "index"_a, "source"_a, nb::kw_only(),
           "stream"_a = nb::none(),
           "Overwrites slice index[i] along `dim` with slice i of `source`. An index out of range\n"
           "raises IndexError: on a device, when this tensor is read.")
      .def("item", Item, nb::sig("def item(self) -> typing.Any"),
           "The only element, from any place, as a bool, an int, a float or a complex.")
      .def(
          "tolist", [](const Tensor& self) { return Values(self, self.dims()); },
          nb::sig("def tolist(self) -> typing.Any"), "The elements, as nested lists.")
      .def("__format__", Format, nb::sig("def __format__(self, spec: str, /) -> str"))
      .def("__bool__", [](const Tensor& self) { return nb::bool_(Item(self)); })
      .def("__int__", [](const Tensor& self) { return nb::int_(Item(self)); })
      .def("__float__", [](const Tensor& self) { return nb::float_(Item(self)); })
      .def("__complex__",
           [](const Tensor& self) { return nb::cast<std::complex<double>>(Item(self)); });
}

void BindExport(nb::class_<Tensor>& tensor) {
  using Pair = std::optional<std::pair<int, int>>;
  tensor
      .def(
          "__dlpack__",
          [](const Tensor& self, std::optional<std::intptr_t> stream, Pair max_version,
             Pair dl_device, std::optional<bool> copy) {
            return ToCapsule(self, {stream, max_version, dl_device, copy});
          },
          nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
          "dl_device"_a = nb::none(), "copy"_a = nb::none(),
          "A DLPack capsule, by the array API's rules. A pinned tensor's says that it is on the\n"
          "CPU, unless dl_device is (3, 0).")
      .def(
          "__dlpack_device__",
          [](const Tensor& self) {
            const dlpack::Device device = dlpack::DeviceOf(self.place());
            return std::pair(device.type, device.index);
          },
          "DLPack's device type and index.")
      .def("__array__", ToArray, "dtype"_a = nb::none(), "copy"_a = nb::none(),
           nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) -> "
                   "typing.Any"),
           "Lets numpy.asarray view a CPU or pinned tensor.");
}

}  // namespace

void BindTensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "Tensor", nb::is_weak_referenceable(),
                            "A strided view of shared storage, which keeps its own uses in order.");
  BindFacts(tensor);
  BindViews(tensor);
  BindCopies(tensor);
  BindExport(tensor);
}

}  // namespace paddle_lite::python
