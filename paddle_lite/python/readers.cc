#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "framework/io/reader.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/file_calls.h"
#include "platform/internal.h"

namespace paddle_lite::python {
namespace {

using RequestsArg = Typed<const_name(
    "collections.abc.Mapping[str, paddle_lite.typing.TensorLike] | collections.abc.Iterable["
    "tuple[str, paddle_lite.typing.TensorLike] | "
    "tuple[str, paddle_lite.typing.TensorLike, collections.abc.Sequence[int]]]")>;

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

void BindReaders(nb::module_& module) {
  BindCheckpointReader(module);
  BindSafetensorsReader(module);
}

}  // namespace paddle_lite::python
