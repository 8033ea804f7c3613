#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <cerrno>
#include <chrono>
#include <map>

#include "framework/io/reader.h"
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
using RequestsArg = Typed<const_name(
    "collections.abc.Mapping[str, paddle_lite.typing.TensorLike] | collections.abc.Iterable["
    "tuple[str, paddle_lite.typing.TensorLike] | "
    "tuple[str, paddle_lite.typing.TensorLike, collections.abc.Sequence[int]]]")>;
using OptionalText = std::optional<std::string>;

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
                                   ProgressArg progress, const OptionalText& variant) {
  return Reading(
      path, [&, file = ToPath(path), where = ToPlace(place), options = Options(dtype, progress)] {
        return LoadCheckpoint(file, where, options, {.variant = variant.value_or("")});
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

// Raises KeyError for an unknown name, and FileNotFoundError for one in an absent shard.
template <typename Reader>
void CheckName(const Reader& reader, const std::string& name) {
  try {
    reader.dims(name);
  } catch (const Error& error) {
    if (error.error_number() != 0) RaiseOSError(error.error_number(), error, {});
    throw;
  }
}

// `item` is (name, tensor) or (name, tensor, offsets).
ReadRequest ToRequest(nb::handle item, CallOperands& call) {
  ReadRequest request;
  const bool is_sequence = nb::isinstance<nb::tuple>(item) || nb::isinstance<nb::list>(item);
  const std::size_t size = is_sequence ? nb::len(item) : 0;
  if ((size != 2 && size != 3) || !nb::try_cast(item[0], request.name)) {
    Raise(PyExc_TypeError, "read_into takes a mapping from names to tensors, or a list of ",
          "(name, tensor) and (name, tensor, offsets). It got an item of type ", TypeName(item),
          ".");
  }
  try {
    request.into = call.Take(TensorArg{nb::object(item[1])}, CallOperands::Use::kWrite);
    if (size == 3) {
      const Shape offsets = ToShape({nb::object(item[2])});
      request.offsets.assign(offsets.begin(), offsets.end());
    }
  } catch (const std::exception&) {
    RethrowAbout(StrCat("The request for ", Quote(request.name)));
  }
  return request;
}

void ReadInto(const CheckpointReader& reader, RequestsArg given, ProgressArg progress) {
  CallOperands call;
  std::vector<ReadRequest> requests;
  // The list keeps what a generator yields alive.
  const nb::list items(nb::hasattr(given.object, "items") ? given.object.attr("items")()
                                                          : nb::borrow(given.object));
  for (const nb::handle item : items) {
    CheckName(reader, requests.emplace_back(ToRequest(item, call)).name);
  }
  const LoadOptions options = {Progress(progress)};
  OnFiles({}, [&] { call.Run([&] { reader.ReadInto(requests, options); }); });
}

// What both readers have.
template <typename Reader>
nb::class_<Reader> BindReader(nb::module_& module, const char* class_name, const char* doc) {
  return nb::class_<Reader>(module, class_name, doc)
      .def_prop_ro("names", &Reader::names, "The tensors' names, sorted.")
      .def_prop_ro("metadata", &Reader::metadata, "That of all shards.")
      .def(
          "shape",
          [](const Reader& self, const std::string& name) {
            CheckName(self, name);
            return ToTuple(self.dims(name));
          },
          "name"_a, "One tensor's shape.")
      .def(
          "dtype",
          [](const Reader& self, const std::string& name) {
            CheckName(self, name);
            return ToString(self.dtype(name));
          },
          "name"_a, "One tensor's dtype.")
      .def(
          "read",
          [](const Reader& self, const std::string& name, PlaceArg place,
             std::optional<DTypeArg> dtype) {
            CheckName(self, name);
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
            CheckName(self, name);
            return Reading({}, [&, where = ToPlace(place), options = Options(dtype, {})] {
              return self.ReadSlice(name, {begin, end, dim}, where, options);
            });
          },
          "name"_a, "begin"_a, "end"_a, "place"_a, nb::kw_only(), "dim"_a = 0,
          "dtype"_a = nb::none(),
          "Indices `begin` up to `end` of one dimension, without loading the rest.")
      .def(
          "read_all",
          [](const Reader& self, PlaceArg place, std::optional<DTypeArg> dtype,
             ProgressArg progress) {
            return Reading({}, [&, where = ToPlace(place), options = Options(dtype, progress)] {
              return self.ReadAll(where, options);
            });
          },
          "place"_a, nb::kw_only(), "dtype"_a = nb::none(), "progress"_a = nb::none(),
          "Every tensor, as load gives them.");
}

void BindSafetensorsReader(nb::module_& module) {
  using Reader = SafetensorsReader;
  BindReader<Reader>(module, "SafetensorsReader",
                     "A reader that accepts only safetensors, and keeps no file open.")
      .def(
          "__init__",
          [](Reader* self, PathArg path) {
            new (self) Reader(Reading(path, [file = ToPath(path)] { return Reader(file); }));
          },
          "path"_a, "Validates the headers of a file, a shard index or a folder.");
}

void BindCheckpointReader(nb::module_& module) {
  using Reader = CheckpointReader;
  BindReader<Reader>(module, "CheckpointReader",
                     "What a checkpoint of any format holds, and its tensors on demand. It keeps\n"
                     "up to 256 files open for as long as it lives.")
      .def(
          "__init__",
          [](Reader* self, PathArg path, const OptionalText& variant, bool allow_missing_shards) {
            const CheckpointOptions options = {variant.value_or(""), allow_missing_shards};
            new (self)
                Reader(Reading(path, [&, file = ToPath(path)] { return Reader(file, options); }));
          },
          "path"_a, nb::kw_only(), "variant"_a = nb::none(), "allow_missing_shards"_a = false,
          "Validates a file, a shard index or a folder, of whose checkpoints `variant` picks one\n"
          "such as 'fp16'. With `allow_missing_shards`, an absent shard raises only when needed.")
      .def(
          "__contains__",
          [](const Reader& self, const std::string& name) { return self.contains(name); }, "name"_a)
      .def(
          "blocks",
          [](const Reader& self,
             const std::string& name) -> std::optional<std::pair<std::string, ShapeTuple>> {
            CheckName(self, name);
            const std::optional<Blocks> blocks = self.blocks(name);
            if (!blocks) return std::nullopt;
            return std::pair(blocks->type, ToTuple(blocks->dims));
          },
          "name"_a,
          "The type and the shape in values of a tensor that comes as uint8 rows of blocks, such\n"
          "as ('Q4_K', (4096, 4096)). None for the others.")
      .def("read_into", ReadInto, "requests"_a, nb::kw_only(), "progress"_a = nb::none(),
           "Fills tensors of any place, strides and dtype. `requests` maps names to tensors, as a\n"
           "state_dict() does, or lists (name, tensor) and (name, tensor, offsets). With offsets,\n"
           "the tensor gets the box of its shape that starts there.")
      .def(
          "map",
          [](const Reader& self, const std::string& name) {
            CheckName(self, name);
            return Reading({}, [&] { return self.Map(name); });
          },
          "name"_a,
          "The file's own pages as a read-only CPU tensor, or a copy if it is unaligned or\n"
          "compressed. The file must not be rewritten in place while the tensor lives.");
}

}  // namespace

void BindCheckpoints(nb::module_& module) {
  module.def("load", Load, "path"_a, "place"_a, nb::kw_only(), "dtype"_a = nb::none(),
             "progress"_a = nb::none(), "variant"_a = nb::none(),
             "Loads a safetensors, PyTorch, Paddle, GGUF or NumPy checkpoint onto `place`, from a\n"
             "file, a shard index or a folder. Nothing in a file is ever run.\n\n"
             "Floating tensors are cast to `dtype`, if given, as they are read, but quantised\n"
             "tensors and their scales stay as stored. `progress` is called with the bytes done\n"
             "and the total, and cancels the load if it raises. `variant`, such as 'fp16', picks\n"
             "among a folder's checkpoints.");
  module.def("save", Save, "tensors"_a, "path"_a, nb::kw_only(), "metadata"_a = nb::none(),
             "progress"_a = nb::none(),
             "Writes tensors of any strides and places to a safetensors file. The file is\n"
             "replaced atomically: a failure or Ctrl-C leaves the old one whole.");
  BindCheckpointReader(module);
  BindSafetensorsReader(module);
}

}  // namespace paddle_lite::python
