#include <nanobind/stl/vector.h>

#include "framework/offload/offloader.h"
#include "framework/offload/prefetcher.h"
#include "framework/training/norm.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/groups.h"

namespace paddle_lite::python {
namespace {

using KindsArg = Typed<const_name("str | collections.abc.Iterable[str]")>;

void AppendGroup(nb::handle object, std::vector<ProcessGroup>& groups) {
  if (nb::isinstance<ProcessGroup>(object)) groups.push_back(nb::cast<ProcessGroup>(object));
}

// Those of a call whose `groups` is missing or no sequence of groups, where one may be misplaced.
std::vector<ProcessGroup> StrayGroups(const nb::args& args, const nb::kwargs& keywords) {
  std::vector<ProcessGroup> groups;
  const auto search = [&](nb::handle value) {
    AppendGroup(value, groups);
    if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr()) && !PyAnySet_Check(value.ptr())) {
      return;
    }
    for (const nb::handle item : value) AppendGroup(item, groups);
  };
  for (const nb::handle value : args) search(value);
  for (const auto [name, value] : keywords) search(value);
  return groups;
}

// Null where the call has none.
struct NormArguments {
  PyObject* tensors = nullptr;
  PyObject* max_norm = nullptr;
  PyObject* place = nullptr;
  PyObject* p = nullptr;
  PyObject* groups = nullptr;
  PyObject* replicated = nullptr;
  PyObject* stream = Py_None;
};

Tensor Norm(const nb::args& args, const nb::kwargs& keywords,
            FunctionRef<void(NormArguments&)> read) {
  NormOptions options;
  nb::object groups = nb::borrow(PyDict_GetItemString(keywords.ptr(), "groups"));
  if (groups && PyIter_Check(groups.ptr()) != 0) groups = nb::list(groups);
  const bool has_groups = groups && nb::try_cast(groups, options.groups);
  if (!has_groups) options.groups = StrayGroups(args, keywords);

  CallOperands call;
  std::vector<Tensor> taken;
  Place where = CPUPlace();
  std::optional<double> max_norm;
  ConvertOrRefuse(options.groups, [&] {
    NormArguments given;
    read(given);
    if (groups && !has_groups) {
      Raise(PyExc_TypeError, "groups must be a sequence of ProcessGroups, not ",
            nb::repr(groups).c_str(), ".");
    }
    call = CallOperands(ToStream(given.stream));
    if (given.max_norm != nullptr) max_norm = ToFloat(given.max_norm, "max_norm");
    if (given.p != nullptr) options.p = ToFloat(given.p, "p");
    where = ToPlace({given.place});
    const CallOperands::Use use = max_norm ? CallOperands::Use::kWrite : CallOperands::Use::kRead;
    taken = call.Take(TensorsArg{given.tensors}, use);
    if (given.replicated != nullptr)
      options.replicated = call.Take(TensorsArg{given.replicated}, use);
  });
  options.stream = call.stream(where);
  Tensor norm;
  const auto run = [&] {
    norm = call.Result([&] {
      return max_norm ? ClipByGlobalNorm(taken, *max_norm, where, options)
                      : GlobalNorm(taken, where, options);
    });
  };
  if (options.groups.empty()) {
    run();
  } else {
    WaitForRanks(run);
  }
  return norm;
}

Tensor NormAlone(const nb::args& args, const nb::kwargs& keywords) {
  return Norm(args, keywords, [&](NormArguments& x) {
    ReadArguments(args, keywords, "OO|$OOOO:global_norm",
                  {"tensors", "place", "p", "groups", "replicated", "stream"}, x.tensors, x.place,
                  x.p, x.groups, x.replicated, x.stream);
  });
}

Tensor NormAndClip(const nb::args& args, const nb::kwargs& keywords) {
  return Norm(args, keywords, [&](NormArguments& x) {
    ReadArguments(args, keywords, "OOO|$OOOO:clip_by_global_norm",
                  {"tensors", "max_norm", "place", "p", "groups", "replicated", "stream"},
                  x.tensors, x.max_norm, x.place, x.p, x.groups, x.replicated, x.stream);
  });
}

// The bindings accept anything, so that the other ranks hear of it. Their signatures do not.
std::string NormSignature(std::string_view name, std::string_view after_tensors) {
  constexpr std::string_view kTensors =
      "collections.abc.Iterable[paddle_lite.typing.TensorLike] | paddle_lite.typing.TensorLike";
  return StrCat("def ", name, "(tensors: ", kTensors, after_tensors,
                ", place: paddle_lite.typing.PlaceLike, *, p: float = 2.0, groups: "
                "collections.abc.Sequence[ProcessGroup] = (), replicated: ",
                kTensors, " = (), stream: Stream | None = None) -> Tensor");
}

void BindNorms(nb::module_& module) {
  module.def("global_norm", NormAlone, nb::sig(NormSignature("global_norm", "").c_str()),
             "The p-norm of all the elements together, as a float32 scalar on `place`.\n\n"
             "It also covers the tensors of the other ranks of `groups`, which all make the call.\n"
             "`replicated` are more tensors that are the same on those ranks, and count once.");
  module.def(
      "clip_by_global_norm", NormAndClip,
      nb::sig(NormSignature("clip_by_global_norm", ", max_norm: float").c_str()),
      "Returns global_norm, and multiplies the tensors by max_norm / (norm + 1e-6) if that is\n"
      "below 1. A norm that is not finite leaves them untouched.");
}

std::vector<std::string> ToKinds(KindsArg kinds) {
  std::vector<std::string> names;
  const bool one = PyUnicode_Check(kinds.object.ptr());
  for (const nb::handle kind : one ? nb::make_tuple(kinds.object) : nb::tuple(kinds.object)) {
    if (nb::try_cast(kind, names.emplace_back())) continue;
    Raise(PyExc_TypeError, "A kind is a str, not ", TypeName(kind), ".");
  }
  return names;
}

void BindOffloader(nb::module_& module) {
  nb::class_<Offloader>(
      module, "Offloader",
      "Moves the storage of tensors between its home and the host. Every view follows.\n\n"
      "Threads may share it, but during a call no other may use the tensors that it adds or\n"
      "moves.")
      .def(nb::init<>(), "An Offloader with no tensors.")
      .def(
          "add",
          [](Offloader& self, const std::string& kind, TensorsArg tensors, bool read_only,
             std::optional<PlaceArg> home) {
            const KindOptions options = {read_only,
                                         home ? std::optional(ToPlace(*home)) : std::nullopt};
            const std::vector<Tensor> taken = CallOperands().Take(tensors);
            WithoutGil([&] { self.Add(kind, taken, options); });
          },
          "kind"_a, "tensors"_a, nb::kw_only(), "read_only"_a = false, "home"_a = nb::none(),
          "Registers tensors under any name, without keeping them alive. They must be in our\n"
          "pools, and cannot move while another framework has a view of them.\n\n"
          "`read_only` ones are not copied back, and can be written only while offloaded. With\n"
          "`home`, host tensors start out offloaded from there.")
      .def(
          "offload",
          [](Offloader& self, KindsArg kinds, PlaceArg place, bool spill,
             const OptionalStream& stream) {
            WithoutGil([&, names = ToKinds(kinds), where = ToPlace(place)] {
              if (stream) {
                self.OffloadAsync(names, where, *stream, {spill});
              } else {
                self.Offload(names, where, {spill});
              }
            });
          },
          "kinds"_a, "place"_a, nb::kw_only(), "spill"_a = false, "stream"_a = nb::none(),
          "Moves the kinds to 'pinned' or 'cpu', and frees their memory at home. With `spill`,\n"
          "what exceeds the pinned limit goes to the CPU. With a stream, the host does not wait.")
      .def(
          "reload",
          [](Offloader& self, KindsArg kinds, const OptionalStream& stream) {
            WithoutGil([&, names = ToKinds(kinds)] {
              if (stream) {
                self.ReloadAsync(names, *stream);
              } else {
                self.Reload(names);
              }
            });
          },
          "kinds"_a, nb::kw_only(), "stream"_a = nb::none(), "Moves the kinds home.");

  nb::class_<Prefetcher>(
      module, "Prefetcher",
      "Iterates over the positions of offloaded layers. Each is at home for its turn, while the\n"
      "next ones upload. After the last all are offloaded. Every loop starts at the first.")
      .def(
          "__init__",
          [](Prefetcher* self, const Offloader& offloader, KindsArg layers, std::size_t budget,
             const OptionalStream& stream) {
            WithoutGil([&, names = ToKinds(layers)] {
              new (self) Prefetcher(offloader, names, budget, {stream});
            });
          },
          "offloader"_a, "layers"_a, "budget"_a, nb::kw_only(), "stream"_a = nb::none(),
          "`layers` are kinds with one home, where it takes at most `budget` bytes. The copies\n"
          "run on `stream`, by default a new one.")
      .def(
          "reset", [](Prefetcher& self) { WithoutGil([&] { self.Reset(); }); },
          "Offloads the layers that a loop which was left early still has at home.")
      .def("_next", [](Prefetcher& self) { return ResultWithoutGil([&] { return self.Next(); }); })
      .def("__iter__", [](nb::handle_t<Prefetcher> self) {
        self.attr("reset")();
        const nb::object next = self.attr("_next");
        return nb::steal<nb::typed<nb::iterator, int>>(PyCallIter_New(next.ptr(), Py_None));
      });
}

}  // namespace

void BindTraining(nb::module_& module) {
  BindNorms(module);
  BindOffloader(module);
}

}  // namespace paddle_lite::python
