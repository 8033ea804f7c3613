#include "paddle_lite/python/groups.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "framework/distributed/internal.h"
#include "framework/tensor/factories.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/pytorch.h"
#include "platform/internal.h"

namespace paddle_lite::python {
namespace {

using BackendArg = Typed<const_name("paddle_lite.typing.Backend")>;

thread_local bool waiting_for_ranks = false;

void RefuseReentry() {
  if (!waiting_for_ranks) return;
  Raise(PyExc_RuntimeError,
        "A signal handler cannot use a group while its thread waits for other ranks, nor "
        "save while it is in a save. Set a flag in the handler, and make the call afterwards.");
}

// It does not raise, whatever the exception's __str__ does.
std::string MessageOf(const nb::python_error& error) {
  try {
    return ToText(error.value());
  } catch (const nb::python_error&) {
    return TypeName(error.value());
  }
}

template <typename Make>
ProcessGroup MakeGroup(const Make& make) {
  std::optional<ProcessGroup> group;
  WaitForRanks([&] { group = ResultWithoutGil(make); });
  return *std::move(group);
}

template <typename Names>
auto Choose(nb::handle given, const char* what, const Names& names) {
  const std::string text = ToText(given);
  for (const auto& [value, name] : names) {
    if (name == text) return value;
  }
  std::string known;
  for (const auto& [value, name] : names) known += StrCat(known.empty() ? "" : ", ", name);
  Raise(PyExc_ValueError, nb::repr(given).c_str(), " is not ", what, ". Use one of ", known, ".");
}

GroupOptions Options(double timeout, BackendArg backend) {
  if (!(timeout > 0)) {
    Raise(PyExc_ValueError, "The timeout is a positive number of seconds, not ", timeout, ".");
  }
  constexpr double kLongest = 0x1p52;  // In milliseconds, and as good as infinity.
  const auto milliseconds = static_cast<std::int64_t>(std::min(std::ceil(timeout * 1e3), kLongest));
  return {std::chrono::milliseconds(milliseconds),
          Choose(backend.object, "a backend", distributed::kBackendNames)};
}

// `engine` has rank, size, all_gather(all, mine), all_reduce_sum(data) and subgroup(ranks). The
// tensors that it gets are valid only during the call.
GroupCallbacks CallbacksOf(nb::handle engine) {
  const auto view = [](const void* data, std::size_t count, DType dtype) {
    return Wrap(const_cast<void*>(data), {static_cast<std::int64_t>(count)}, dtype, CPUPlace());
  };
  const std::shared_ptr<PyObject> shared = Share(engine);
  const auto method = [shared](const char* name) { return nb::getattr(shared.get(), name); };
  const int size = nb::cast<int>(engine.attr("size"));
  return {.rank = nb::cast<int>(engine.attr("rank")),
          .size = size,
          .all_gather =
              [=](void* all, const void* mine, std::size_t bytes) {
                WithGil([&] {
                  method("all_gather")(view(all, bytes * size, DType::kUInt8),
                                       view(mine, bytes, DType::kUInt8));
                });
              },
          .all_reduce_sum =
              [=](void* data, std::size_t count, DType dtype) {
                WithGil([&] { method("all_reduce_sum")(view(data, count, dtype)); });
              },
          .subgroup =
              [=](const std::vector<int>& ranks) {
                GroupCallbacks part;
                WithGil([&] { part = CallbacksOf(method("subgroup")(ranks)); });
                return part;
              },
          .thread_safe = true};
}

struct CollectiveArguments {
  Tensor output;
  Tensor input;
  ReduceOp op = ReduceOp::kSum;
  int root = 0;
  CollectiveOptions options;
};

// Null where the call has none.
struct GivenArguments {
  PyObject* output = nullptr;
  PyObject* input = nullptr;
  PyObject* op = nullptr;
  PyObject* dim = nullptr;
  PyObject* root = nullptr;
  PyObject* stream = Py_None;
  bool to_root = false;  // Whether the root's output is written, or those of the others.
};

void CallCollective(const ProcessGroup& group, FunctionRef<void(GivenArguments&)> read,
                    FunctionRef<void(const CollectiveArguments&)> collective) {
  CallOperands call;
  CollectiveArguments taken;
  ConvertOrRefuse({&group, 1}, [&] {
    GivenArguments given;
    read(given);
    call = CallOperands(ToStream(given.stream));
    if (given.op != nullptr)
      taken.op = Choose(given.op, "a reduction", distributed::kReduceOpNames);
    if (given.dim != nullptr) taken.options.dim = ToInt(given.dim, "dim");
    if (given.root != nullptr) taken.root = ToInt(given.root, "root");
    const bool writes = given.root == nullptr || (group.rank() == taken.root) == given.to_root;
    taken.output = call.Take(TensorArg{given.output},
                             writes ? CallOperands::Use::kWrite : CallOperands::Use::kRead);
    if (given.input != nullptr) taken.input = call.Take(TensorArg{given.input});
    taken.options.stream = call.stream(taken.output.place());
  });
  WaitForRanks([&] { call.Run([&] { collective(taken); }); });
}

void AllReduce(const ProcessGroup& self, const nb::args& args, const nb::kwargs& keywords) {
  const auto read = [&](GivenArguments& x) {
    ReadArguments(args, keywords, "O|O$O:all_reduce", {"tensor", "op", "stream"}, x.output, x.op,
                  x.stream);
  };
  CallCollective(self, read,
                 [&](const CollectiveArguments& x) { self.AllReduce(x.output, x.op, x.options); });
}

void Reduce(const ProcessGroup& self, const nb::args& args, const nb::kwargs& keywords) {
  const auto read = [&](GivenArguments& x) {
    x.to_root = true;
    ReadArguments(args, keywords, "OO|O$O:reduce", {"tensor", "root", "op", "stream"}, x.output,
                  x.root, x.op, x.stream);
  };
  CallCollective(self, read, [&](const CollectiveArguments& x) {
    self.Reduce(x.output, x.root, x.op, x.options);
  });
}

void ReduceScatter(const ProcessGroup& self, const nb::args& args, const nb::kwargs& keywords) {
  const auto read = [&](GivenArguments& x) {
    ReadArguments(args, keywords, "OO|O$OO:reduce_scatter",
                  {"output", "input", "op", "dim", "stream"}, x.output, x.input, x.op, x.dim,
                  x.stream);
  };
  CallCollective(self, read, [&](const CollectiveArguments& x) {
    self.ReduceScatter(x.output, x.input, x.op, x.options);
  });
}

void AllGather(const ProcessGroup& self, const nb::args& args, const nb::kwargs& keywords) {
  const auto read = [&](GivenArguments& x) {
    ReadArguments(args, keywords, "OO|$OO:all_gather", {"output", "input", "dim", "stream"},
                  x.output, x.input, x.dim, x.stream);
  };
  CallCollective(self, read, [&](const CollectiveArguments& x) {
    self.AllGather(x.output, x.input, x.options);
  });
}

void Broadcast(const ProcessGroup& self, const nb::args& args, const nb::kwargs& keywords) {
  const auto read = [&](GivenArguments& x) {
    ReadArguments(args, keywords, "OO|$O:broadcast", {"tensor", "root", "stream"}, x.output, x.root,
                  x.stream);
  };
  CallCollective(self, read, [&](const CollectiveArguments& x) {
    self.Broadcast(x.output, x.root, x.options);
  });
}

void BarrierAfter(const ProcessGroup& group, FunctionRef<void()> read) {
  ConvertOrRefuse({&group, 1}, read);
  WaitForRanks([&] { WithoutGil([&] { group.Barrier(); }); });
}

void Barrier(const ProcessGroup& self, const nb::args& args, const nb::kwargs& keywords) {
  BarrierAfter(self, [&] {
    if (args.size() + keywords.size() > 0) Raise(PyExc_TypeError, "barrier() takes no arguments.");
  });
}

// Only the new group reaches exactly the ranks that make this call, so it carries any refusal.
ProcessGroup Subgroup(const ProcessGroup& self, const nb::args& args, const nb::kwargs& keywords) {
  PyObject* given = !args.empty() ? PyTuple_GET_ITEM(args.ptr(), 0)
                                  : PyDict_GetItemString(keywords.ptr(), "ranks");
  const auto read = [&] { ReadArguments(args, keywords, "O:subgroup", {"ranks"}, given); };
  std::vector<int> ranks;
  if (given == nullptr || !nb::try_cast(nb::handle(given), ranks)) {
    read();
    Raise(PyExc_TypeError, "ranks must be a sequence of ints, not ", nb::repr(given).c_str(), ".");
  }
  ProcessGroup part = MakeGroup([&] { return self.Subgroup(ranks); });
  BarrierAfter(part, read);
  return part;
}

// The bindings accept anything, so that the other ranks hear of it. Their signatures do not.
std::string Signature(std::string_view name, std::initializer_list<const char*> tensors,
                      std::string_view rest) {
  std::string text = StrCat("def ", name, "(self, ");
  for (const char* tensor : tensors) text += StrCat(tensor, ": paddle_lite.typing.TensorLike, ");
  return StrCat(text, rest, ", stream: Stream | None = None) -> None");
}

void BindCollectives(nb::class_<ProcessGroup>& group) {
  const std::string op_and_star = "op: paddle_lite.typing.ReduceOp = 'sum', *";
  group
      .def("all_reduce", AllReduce,
           nb::sig(Signature("all_reduce", {"tensor"}, op_and_star).c_str()),
           "Reduces in place. Every rank gets the same bits.")
      .def("reduce", Reduce,
           nb::sig(Signature("reduce", {"tensor"}, "root: int, " + op_and_star).c_str()),
           "Reduces into the root's tensor, and leaves the others.")
      .def("reduce_scatter", ReduceScatter,
           nb::sig(Signature("reduce_scatter", {"output", "input"}, op_and_star + ", dim: int = 0")
                       .c_str()),
           "Splits `input` into `size` parts along `dim`, and gives rank r part r, reduced.")
      .def("all_gather", AllGather,
           nb::sig(Signature("all_gather", {"output", "input"}, "*, dim: int = 0").c_str()),
           "Joins the ranks' inputs along `dim`, in rank order.")
      .def("broadcast", Broadcast,
           nb::sig(Signature("broadcast", {"tensor"}, "root: int, *").c_str()),
           "Copies the root's tensor to every rank.")
      .def("barrier", Barrier, nb::sig("def barrier(self) -> None"),
           "Returns once every rank has called it. It does not wait for devices.")
      .def("subgroup", Subgroup,
           nb::sig("def subgroup(self, ranks: collections.abc.Sequence[int]) -> ProcessGroup"),
           "A group of these ranks, in this order. Only they call it.");
}

// Whether this process, which its variables call the only rank, may be one of several that a script
// has started. Such a script sets no variables, and a launcher's are then those of the parent.
bool MayHaveSiblings() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (is_set("WORLD_SIZE")) return is_set("TORCHELASTIC_RUN_ID") && SpawnedByTorch();
  return SpawnedByTorch() || (is_set("MASTER_PORT") && IsMultiprocessingChild());
}

ProcessGroup FromEnvironment(double timeout, BackendArg backend) {
  const GroupOptions options = Options(timeout, backend);
  const LaunchInfo launch = ReadLaunch();
  const int launched = launch.problem.empty() ? launch.size.value_or(1) : 1;
  const std::optional<int> torch_size = TorchWorldSize();
  if (torch_size > launched) {
    const nb::object make = nb::module_::import_("paddle_lite.torch").attr("group_from_torch");
    return nb::cast<ProcessGroup>(make("timeout"_a = timeout, "backend"_a = backend.object));
  }
  if (!torch_size && launched == 1 && MayHaveSiblings()) {
    Raise(PyExc_RuntimeError,
          "The multiprocessing module started this process, and does not say who the other ranks "
          "are. Call torch.distributed.init_process_group first, or set RANK, WORLD_SIZE and "
          "MASTER_PORT.");
  }
  return MakeGroup([&] { return ProcessGroup::FromEnvironment(options); });
}

}  // namespace

void WaitForRanks(FunctionRef<void()> work) {
  RefuseReentry();
  struct Waiting {
    Waiting() { waiting_for_ranks = true; }
    ~Waiting() { waiting_for_ranks = false; }
  };
  const Waiting waiting;
  work();
}

void ConvertOrRefuse(std::span<const ProcessGroup> groups, FunctionRef<void()> convert) {
  if (groups.empty()) return convert();
  RefuseReentry();
  const auto refuse = [&](const std::exception& why) {
    const auto tell = [&] {
      for (const ProcessGroup& group : groups) distributed::RefuseCall(group, why);
    };
    WaitForRanks([&] { WithoutGil(tell); });
  };
  try {
    convert();
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_Exception)) {
      refuse(Error(ErrorCode::kInvalidArgument, MessageOf(error)));
      throw;
    }
    // Ctrl-C and sys.exit must not wait for the other ranks.
    for (const ProcessGroup& group : groups) distributed::CloseAsInterrupted(group);
    throw;
  } catch (const std::exception& error) {
    refuse(error);
    throw;
  }
}

void BindGroups(nb::module_& module) {
  const double default_timeout = std::chrono::duration<double>(GroupOptions().timeout).count();
  nb::class_<ProcessGroup> group(
      module, "ProcessGroup", nb::is_weak_referenceable(),
      "Processes that make the same calls in the same order, from one thread at a time.\n\n"
      "If one refuses its arguments, all raise and the group stays usable. If the ranks disagree,\n"
      "one dies or is interrupted, or a wait times out, all raise and the group is closed.");
  group
      .def_static("from_environment", FromEnvironment, nb::kw_only(), "timeout"_a = default_timeout,
                  "backend"_a = "auto",
                  "The ranks that a launcher started on this machine, or those of\n"
                  "torch.distributed if it has more, or else this process alone. A call waits\n"
                  "`timeout` seconds for a rank that is alive.")
      .def_prop_ro("rank", &ProcessGroup::rank, "This process's number, from 0.")
      .def_prop_ro("size", &ProcessGroup::size, "The number of ranks.")
      .def_prop_ro("local_rank", &ProcessGroup::local_rank, "Its number on this machine.")
      .def_prop_ro("local_size", &ProcessGroup::local_size, "The group's ranks on this machine.")
      .def(
          "backend",
          [](const ProcessGroup& self, PlaceArg place) {
            return std::string(distributed::NameOf(self.backend(ToPlace(place))));
          },
          "place"_a, "What serves tensors on `place`: 'symmetric', 'nccl' or 'callbacks'.")
      .def("__repr__", [](const ProcessGroup& self) {
        return StrCat("ProcessGroup(rank=", self.rank(), ", size=", self.size(), ")");
      });
  BindCollectives(group);

  module.def(
      "_group_from_engine",
      [](nb::handle engine, double timeout, BackendArg backend) {
        const GroupOptions options = Options(timeout, backend);
        const GroupCallbacks callbacks = CallbacksOf(engine);
        return MakeGroup([&] { return ProcessGroup::FromCallbacks(callbacks, options); });
      },
      "engine"_a, "timeout"_a, "backend"_a, "For paddle_lite.torch.");
}

}  // namespace paddle_lite::python
