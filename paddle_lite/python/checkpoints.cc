#include <nanobind/stl/map.h>

#include <map>

#include "framework/io/reader.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/file_calls.h"
#include "platform/internal.h"

namespace paddle_lite::python {
namespace {

using NamedTensorsArg =
    Typed<const_name("collections.abc.Mapping[str, paddle_lite.typing.TensorLike]")>;
using MetadataArg = std::optional<Typed<const_name("collections.abc.Mapping[str, str]")>>;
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
}

}  // namespace paddle_lite::python
