#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include <cerrno>
#include <chrono>
#include <map>

#include "framework/io/safetensors.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/spellings.h"
#include "platform/internal.h"

namespace paddle_lite::python {
namespace {

using PathArg = Typed<const_name("str | bytes | os.PathLike[str] | os.PathLike[bytes]")>;
using ProgressArg =
    std::optional<Typed<const_name("collections.abc.Callable[[int, int], object]")>>;
using NamedTensorsArg =
    Typed<const_name("collections.abc.Mapping[str, paddle_lite.typing.TensorLike]")>;
using MetadataArg = std::optional<Typed<const_name("collections.abc.Mapping[str, str]")>>;

std::string ToPath(PathArg path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.object.ptr(), static_cast<void*>(&encoded)) == 0) {
    throw nb::python_error();
  }
  return nb::steal<nb::bytes>(encoded).c_str();
}

// Calls `visit` with each key and value of a mapping from str.
void ForEachItem(nb::handle mapping, const char* what,
                 FunctionRef<void(const std::string&, nb::handle)> visit) {
  if (!nb::hasattr(mapping, "items")) {
    Raise(PyExc_TypeError, "The ", what, " must be a mapping, not ", TypeName(mapping), ".");
  }
  for (const nb::handle item : mapping.attr("items")()) {
    std::string key;
    if (!nb::try_cast(item[0], key)) {
      Raise(PyExc_TypeError, "The keys of the ", what, " must be valid text, not ",
            nb::repr(item[0]).c_str(), ".");
    }
    visit(key, item[1]);
  }
}

// Reports to the caller's function, and lets Ctrl-C cancel.
std::function<void(std::size_t, std::size_t)> Progress(ProgressArg report) {
  using Clock = std::chrono::steady_clock;
  // Taking the GIL from a busy thread takes milliseconds.
  constexpr std::chrono::milliseconds kPause{50};
  return
      [report, kPause, next = Clock::now() + kPause](std::size_t done, std::size_t total) mutable {
        if (report) WithGil([&] { report->object(done, total); });
        if (Clock::now() < next) return;
        if (SignalRaised()) Fail(ErrorCode::kUnavailable, "Interrupted.");
        next = Clock::now() + kPause;
      };
}

LoadOptions Options(std::optional<DTypeArg> dtype, ProgressArg progress) {
  return {Progress(progress), dtype ? std::optional(ToDType(*dtype)) : std::nullopt};
}

// `path` is the caller's, or null.
[[noreturn]] void RaiseOSError(int number, const Error& error, nb::handle path) {
  const nb::object name = path.is_valid() ? nb::steal(PyOS_FSPath(path.ptr())) : nb::none();
  if (!name.is_valid()) throw nb::python_error();
  const std::string message = Escape(SpellAsPython(error.what()));
  const nb::object raised = nb::handle(PyExc_OSError)(number, message, name);
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
  throw nb::python_error();
}

// Raises what Python's own file functions would.
template <typename Work>
auto OnFiles(PathArg path, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    const int number = error.error_number();
    if (number != 0 && number != ENOMEM) RaiseOSError(number, error, path.object);
    if (error.code() == ErrorCode::kNotFound) RaiseOSError(ENOENT, error, path.object);
    throw;
  }
}

template <typename Work>
auto Reading(PathArg path, const Work& work) {
  return OnFiles(path, [&] { return ResultWithoutGil(work); });
}

std::map<std::string, Tensor> Load(PathArg path, PlaceArg place, std::optional<DTypeArg> dtype,
                                   ProgressArg progress) {
  return Reading(path,
                 [file = ToPath(path), where = ToPlace(place), options = Options(dtype, progress)] {
                   return LoadSafetensors(file, where, options);
                 });
}

void Save(NamedTensorsArg tensors, PathArg path, MetadataArg metadata, ProgressArg progress) {
  CallOperands call;
  std::map<std::string, Tensor> taken;
  ForEachItem(tensors.object, "tensors", [&](const std::string& name, nb::handle tensor) {
    try {
      taken[name] = call.Take(TensorArg{tensor});
    } catch (const std::exception&) {
      RethrowAbout(StrCat("Tensor ", Quote(name)));
    }
  });
  SaveOptions options = {.progress = Progress(progress)};
  if (metadata) {
    ForEachItem(metadata->object, "metadata", [&](const std::string& key, nb::handle value) {
      if (nb::try_cast(value, options.metadata[key])) return;
      Raise(PyExc_TypeError, "The metadata ", Quote(key), " must be valid text, not ",
            nb::repr(value).c_str(), ".");
    });
  }
  const std::string file = ToPath(path);
  OnFiles(path, [&] { call.Run([&] { SaveSafetensors(file, taken, options); }); });
}

void BindReader(nb::module_& module) {
  using Reader = SafetensorsReader;
  nb::class_<Reader>(module, "SafetensorsReader",
                     "What a checkpoint holds, and its tensors on demand. It keeps no file open.")
      .def(
          "__init__",
          [](Reader* self, PathArg path) {
            new (self) Reader(Reading(path, [file = ToPath(path)] { return Reader(file); }));
          },
          "path"_a, "Validates the headers of a file, a shard index or a folder.")
      .def_prop_ro("names", &Reader::names, "The tensors' names, sorted.")
      .def_prop_ro("metadata", &Reader::metadata, "That of all shards.")
      .def(
          "shape",
          [](const Reader& self, const std::string& name) { return ToTuple(self.dims(name)); },
          "name"_a, "One tensor's shape.")
      .def(
          "dtype",
          [](const Reader& self, const std::string& name) { return ToString(self.dtype(name)); },
          "name"_a, "One tensor's dtype.")
      .def(
          "read",
          [](const Reader& self, const std::string& name, PlaceArg place,
             std::optional<DTypeArg> dtype) {
            self.dims(name);  // A missing name is a KeyError, and not a missing file.
            return Reading({}, [&, where = ToPlace(place), options = Options(dtype, {})] {
              return self.Read(name, where, options);
            });
          },
          "name"_a, "place"_a, nb::kw_only(), "dtype"_a = nb::none(),
          "One tensor, as load gives it.")
      .def(
          "read_slice",
          [](const Reader& self, const std::string& name, std::int64_t begin, std::int64_t end,
             PlaceArg place, int dim, std::optional<DTypeArg> dtype) {
            self.dims(name);
            return Reading({}, [&, where = ToPlace(place), options = Options(dtype, {})] {
              return self.ReadSlice(name, {begin, end, dim}, where, options);
            });
          },
          "name"_a, "begin"_a, "end"_a, "place"_a, nb::kw_only(), "dim"_a = 0,
          "dtype"_a = nb::none(),
          "Indices `begin` up to `end` of one dimension, without loading the rest.");
}

}  // namespace

void BindCheckpoints(nb::module_& module) {
  module.def("load", Load, "path"_a, "place"_a, nb::kw_only(), "dtype"_a = nb::none(),
             "progress"_a = nb::none(),
             "Loads a safetensors file, a shard index or a folder that holds one onto `place`.\n\n"
             "Floating tensors are cast to `dtype`, if given, as they are read, but quantised\n"
             "tensors and their scales stay as stored. `progress` is called with the bytes done\n"
             "and the total, and cancels the load if it raises.");
  module.def("save", Save, "tensors"_a, "path"_a, nb::kw_only(), "metadata"_a = nb::none(),
             "progress"_a = nb::none(),
             "Writes tensors of any strides and places to a safetensors file. The file is\n"
             "replaced atomically: a failure or Ctrl-C leaves the old one whole.");
  BindReader(module);
}

}  // namespace paddle_lite::python
