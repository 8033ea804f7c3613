#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "framework/offload/internal.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/file_calls.h"
#include "paddle_lite/python/stats.h"

namespace paddle_lite::python {
namespace {

using Stats = WeightCacheStats;

constexpr std::array<StatsField<Stats>, 7> kFields = {{
    {"bytes", &Stats::bytes, "What the budget counts: resident, on its way, or held."},
    {"peak_bytes", &Stats::peak_bytes, "The most that it has counted."},
    {"pinned_bytes", &Stats::pinned_bytes, "What the pinned budget counts."},
    {"fetched_bytes", &Stats::fetched_bytes, "All that has been brought to the place."},
    {"read_bytes", &Stats::read_bytes, "The part of that which came from the files."},
    {"gets", &Stats::gets, "Calls of get."},
    {"misses", &Stats::misses, "Those that found their weight neither resident nor on its way."},
}};

using BytesArg = Typed<const_name("int")>;
using NamesArg = Typed<const_name("collections.abc.Iterable[str]")>;
// The stored name, offsets, shape, first element and strides.
using PartArg = std::tuple<std::string, std::vector<std::int64_t>, std::vector<std::int64_t>,
                           std::int64_t, std::vector<std::int64_t>>;
using WeightArg = std::tuple<std::string, ShapeArg, DTypeArg, std::vector<PartArg>>;

std::size_t ToBytes(BytesArg given, const char* name) {
  std::size_t bytes = 0;
  if (PyBool_Check(given.object.ptr()) || PyIndex_Check(given.object.ptr()) == 0) {
    Raise(PyExc_TypeError, "`", name, "` is a whole number of bytes, such as 4 << 30, not ",
          nb::repr(given.object).c_str(), ".");
  }
  if (!nb::try_cast(given.object, bytes)) {
    Raise(PyExc_ValueError, "`", name, "` is a number of bytes, not ", ToText(given.object), ".");
  }
  return bytes;
}

WeightCacheOptions ToOptions(BytesArg budget, BytesArg pinned_budget, bool map) {
  return {.budget = ToBytes(budget, "budget"),
          .pinned_budget = ToBytes(pinned_budget, "pinned_budget"),
          .map = map};
}

// An unknown name is a KeyError, and any other trouble with the files an OSError.
template <typename Work>
void WithoutGilOnFiles(const Work& work) {
  try {
    WithoutGil(work);
  } catch (const Error& error) {
    const int number = error.error_number();
    if (number != 0 && number != ENOMEM) RaiseOSError(number, error, {});
    throw;
  }
}

Tensor Get(const WeightCache& cache, const std::string& name) {
  Tensor weight;
  WithoutGilOnFiles([&] { weight = cache.Get(name); });
  return weight;
}

void Prefetch(const WeightCache& cache, NamesArg given) {
  if (nb::isinstance<nb::str>(given.object)) {
    Raise(PyExc_TypeError, "prefetch takes a list of names, not one str.");
  }
  std::vector<std::string> names;
  for (const nb::handle name : given.object) names.push_back(ToText(name));
  WithoutGilOnFiles([&] { cache.Prefetch(names); });
}

WeightCache CacheOf(const CheckpointReader& reader, PlaceArg place,
                    const std::vector<WeightArg>& given, BytesArg budget, std::size_t kept,
                    BytesArg pinned_budget, bool map) {
  const io::Checkpoint& checkpoint = *CheckpointReaderAccess::Of(reader);
  std::vector<offload::Weight> weights;
  for (const auto& [name, dims, dtype, parts] : given) {
    offload::Weight& weight =
        weights.emplace_back(offload::Weight{name, ToShape(dims), ToDType(dtype)});
    for (const auto& [stored, offsets, box, first, strides] : parts) {
      weight.parts.push_back(
          {&checkpoint.Find(stored), offsets, Shape(box), first, Shape(strides)});
    }
  }
  return ResultWithoutGil(
      [&, where = ToPlace(place), options = ToOptions(budget, pinned_budget, map)] {
        return WeightCacheAccess::Make(reader, std::move(weights), where, options, kept);
      });
}

std::map<std::string, std::string> Ties(const CheckpointReader& reader) {
  const std::vector<std::size_t> firsts = CheckpointReaderAccess::Of(reader)->FirstOfEachTie();
  std::map<std::string, std::string> ties;
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    if (firsts[i] != i) ties.emplace(reader.names()[i], reader.names()[firsts[i]]);
  }
  return ties;
}

void BindForLoadModel(nb::module_& module) {
  module.def("_weight_cache_of", CacheOf, "reader"_a, "place"_a, "weights"_a, nb::kw_only(),
             "budget"_a, "kept"_a, "pinned_budget"_a, "map"_a,
             "A cache of (name, shape, dtype, parts). A part is (stored name, offsets, shape,\n"
             "first, strides): that box fills that view. `kept` bytes of the budget are spent.");
  module.def("_ties", Ties, "reader"_a,
             "For each name that the file ties to an earlier one, that.");
  module.def(
      "_is_quantised",
      [](const CheckpointReader& reader, const std::string& name) {
        return CheckpointReaderAccess::Of(reader)->Find(name).quantised;
      },
      "reader"_a, "name"_a, "Whether it is a quantised tensor, or the scale of one.");
}

}  // namespace

void BindWeights(nb::module_& module) {
  BindStats(module, "WeightCacheStats", "A snapshot of a WeightCache. Sizes are in bytes.",
            kFields);
  nb::class_<WeightCache>(
      module, "WeightCache",
      "A checkpoint's tensors on demand, within a budget. It learns their order, reads ahead, and\n"
      "evicts what is needed furthest ahead. Threads may share it.")
      .def(
          "__init__",
          [](WeightCache* self, const CheckpointReader& reader, PlaceArg place, BytesArg budget,
             std::optional<DTypeArg> dtype, BytesArg pinned_budget, bool map) {
            WeightCacheOptions options = ToOptions(budget, pinned_budget, map);
            if (dtype) options.dtype = ToDType(*dtype);
            WithoutGil(
                [&, where = ToPlace(place)] { new (self) WeightCache(reader, where, options); });
          },
          "reader"_a, "place"_a, nb::kw_only(), "budget"_a, "dtype"_a = nb::none(),
          "pinned_budget"_a = 0, "map"_a = false,
          "Budgets are in bytes, and `dtype` is as for load. On a device, `pinned_budget` keeps\n"
          "weights in pinned memory too. On the CPU, `map` gives the file's own pages.")
      .def("get", Get, "name"_a,
           "A read-only tensor. The budget counts it until it, its views and other frameworks'\n"
           "tensors of it are gone. Raises MemoryError if those that are held leave no room.")
      .def("prefetch", Prefetch, "names"_a, "Says that these are needed next, and returns at once.")
      .def("stats", &WeightCache::stats, "What it holds, and what it has done.")
      .def_prop_ro(
          "place", [](const WeightCache& self) { return ToString(self.place()); },
          "Where its tensors are.");
  BindForLoadModel(module);
}

}  // namespace paddle_lite::python
