#include "paddle_lite/python/groups.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "framework/distributed/group.h"
#include "framework/factories.h"
#include "framework/operand.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call.h"
#include "paddle_lite/python/errors.h"

namespace paddle_lite::python {
namespace {

using BackendArg = Typed<const_name("paddle_lite.typing.Backend")>;

// In the order of their enums.
constexpr std::array<std::string_view, 4> kOps = {"sum", "average", "min", "max"};
constexpr std::array<std::string_view, 5> kBackends = {"auto", "symmetric", "mpi", "nccl",
                                                       "callbacks"};

thread_local bool waiting_for_ranks = false;

void RefuseReentry() {
  if (!waiting_for_ranks) return;
  Raise(PyExc_RuntimeError,
        "A signal handler cannot use a group while its thread waits for other ranks. Set a flag in "
        "the handler, and make the call afterwards.");
}

template <typename Make>
ProcessGroup MakeGroup(const Make& make) {
  std::optional<ProcessGroup> group;
  WaitForRanks([&] { group = ResultWithoutGil(make); });
  return *std::move(group);
}

template <typename Enum>
Enum Choose(nb::handle given, const char* what, std::span<const std::string_view> names) {
  const auto found = std::find(names.begin(), names.end(), ToText(given));
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string known;
  for (const std::string_view name : names) known += StrCat(known.empty() ? "" : ", ", name);
  Raise(PyExc_ValueError, nb::repr(given).c_str(), " is not ", what, ". Use one of ", known, ".");
}

GroupOptions Options(double timeout, BackendArg backend) {
  if (!(timeout > 0)) {
    Raise(PyExc_ValueError, "The timeout is a positive number of seconds, not ", timeout, ".");
  }
  constexpr double kLongest = 0x1p52;  // In milliseconds, and as good as infinity.
  const auto milliseconds = static_cast<std::int64_t>(std::min(std::ceil(timeout * 1e3), kLongest));
  return {std::chrono::milliseconds(milliseconds),
          Choose<CollectiveBackend>(backend.object, "a backend", kBackends)};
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
              }};
}

struct Operands {
  Tensor output;
  Tensor input;
  ReduceOp op = ReduceOp::kSum;
  int root = 0;
  CollectiveOptions options;
};

// Null where the collective takes none.
struct Arguments {
  nb::handle output;
  nb::handle input = {};
  nb::handle op = {};
  nb::handle dim = {};
  nb::handle root = {};
  bool to_root = false;  // Whether the root's output is written, or those of the others.
};

void RunCollective(const ProcessGroup& group, const Arguments& given, nb::handle stream,
                   FunctionRef<void(const Operands&)> collective) {
  Call call;
  Operands taken;
  ConvertOrRefuse({&group, 1}, [&] {
    call = Call(ToStream(stream));
    if (given.op) taken.op = Choose<ReduceOp>(given.op, "a reduction", kOps);
    if (given.dim) taken.options.dim = ToInt(given.dim, "dim");
    if (given.root) taken.root = ToInt(given.root, "root");
    taken.output = call.Take(TensorArg{given.output});
    const bool writes = !given.root || (group.rank() == taken.root) == given.to_root;
    writes ? CheckWritable(taken.output, "The output") : CheckReadable(taken.output);
    if (given.input) taken.input = call.Take(TensorArg{given.input});
  });
  taken.options.stream = call.stream(taken.output.place());
  WaitForRanks([&] { call.Run([&] { collective(taken); }); });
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
      .def(
          "all_reduce",
          [](const ProcessGroup& self, nb::handle tensor, nb::handle op, nb::handle stream) {
            RunCollective(self, {.output = tensor, .op = op}, stream,
                          [&](const Operands& x) { self.AllReduce(x.output, x.op, x.options); });
          },
          "tensor"_a.none(), "op"_a.none() = "sum", nb::kw_only(), "stream"_a = nb::none(),
          nb::sig(Signature("all_reduce", {"tensor"}, op_and_star).c_str()),
          "Reduces in place. Every rank gets the same bits.")
      .def(
          "reduce",
          [](const ProcessGroup& self, nb::handle tensor, nb::handle root, nb::handle op,
             nb::handle stream) {
            RunCollective(
                self, {.output = tensor, .op = op, .root = root, .to_root = true}, stream,
                [&](const Operands& x) { self.Reduce(x.output, x.root, x.op, x.options); });
          },
          "tensor"_a.none(), "root"_a.none(), "op"_a.none() = "sum", nb::kw_only(),
          "stream"_a = nb::none(),
          nb::sig(Signature("reduce", {"tensor"}, "root: int, " + op_and_star).c_str()),
          "Reduces into the root's tensor, and leaves the others.")
      .def(
          "reduce_scatter",
          [](const ProcessGroup& self, nb::handle output, nb::handle input, nb::handle op,
             nb::handle dim, nb::handle stream) {
            RunCollective(self, {output, input, op, dim}, stream, [&](const Operands& x) {
              self.ReduceScatter(x.output, x.input, x.op, x.options);
            });
          },
          "output"_a.none(), "input"_a.none(), "op"_a.none() = "sum", nb::kw_only(),
          "dim"_a.none() = 0, "stream"_a = nb::none(),
          nb::sig(Signature("reduce_scatter", {"output", "input"}, op_and_star + ", dim: int = 0")
                      .c_str()),
          "Splits `input` into `size` parts along `dim`, and gives rank r part r, reduced.")
      .def(
          "all_gather",
          [](const ProcessGroup& self, nb::handle output, nb::handle input, nb::handle dim,
             nb::handle stream) {
            RunCollective(self, {.output = output, .input = input, .dim = dim}, stream,
                          [&](const Operands& x) { self.AllGather(x.output, x.input, x.options); });
          },
          "output"_a.none(), "input"_a.none(), nb::kw_only(), "dim"_a.none() = 0,
          "stream"_a = nb::none(),
          nb::sig(Signature("all_gather", {"output", "input"}, "*, dim: int = 0").c_str()),
          "Joins the ranks' inputs along `dim`, in rank order.")
      .def(
          "broadcast",
          [](const ProcessGroup& self, nb::handle tensor, nb::handle root, nb::handle stream) {
            RunCollective(self, {.output = tensor, .root = root}, stream,
                          [&](const Operands& x) { self.Broadcast(x.output, x.root, x.options); });
          },
          "tensor"_a.none(), "root"_a.none(), nb::kw_only(), "stream"_a = nb::none(),
          nb::sig(Signature("broadcast", {"tensor"}, "root: int, *").c_str()),
          "Copies the root's tensor to every rank.")
      .def(
          "barrier",
          [](const ProcessGroup& self) {
            WaitForRanks([&] { WithoutGil([&] { self.Barrier(); }); });
          },
          "Returns once every rank has called it. It does not wait for devices.");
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
  const auto tell = [&](const Error& why) {
    for (const ProcessGroup& handle : groups) {
      distributed::Group& group = GroupAccess::Of(handle);
      const std::lock_guard lock(group.mutex);
      try {
        distributed::PrepareOrRefuse(group, [&] { throw Error(why.code(), why.what()); });
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is `why`.
      }
    }
  };
  const auto refuse = [&](const Error& why) {
    WaitForRanks([&] { WithoutGil([&] { tell(why); }); });
  };
  try {
    convert();
  } catch (const Error& error) {
    refuse(error);
    throw;
  } catch (const nb::python_error& error) {
    // Ctrl-C and sys.exit must not wait for the other ranks.
    if (error.matches(PyExc_Exception)) {
      refuse(Error(ErrorCode::kInvalidArgument, ToText(error.value())));
    }
    throw;
  }
}

void BindGroups(nb::module_& module) {
  const double default_timeout = std::chrono::duration<double>(GroupOptions().timeout).count();
  nb::class_<ProcessGroup> group(
      module, "ProcessGroup",
      "Processes that make the same calls in the same order, from one thread at a time.\n\n"
      "If one refuses its arguments, all raise and the group stays usable. If the ranks disagree,\n"
      "one dies or is interrupted, or a wait times out, all raise and the group is closed.\n"
      "A missing or unknown argument raises on its own rank only, as if there had been no call.");
  group
      .def_static(
          "from_environment",
          [](double timeout, BackendArg backend) {
            return MakeGroup([options = Options(timeout, backend)] {
              return ProcessGroup::FromEnvironment(options);
            });
          },
          nb::kw_only(), "timeout"_a = default_timeout, "backend"_a = "auto",
          "The ranks that torchrun, pl_launch, mpirun or srun started on this machine, or else\n"
          "this process alone. A call waits `timeout` seconds for a rank that is alive.")
      .def_prop_ro("rank", &ProcessGroup::rank, "This process's number, from 0.")
      .def_prop_ro("size", &ProcessGroup::size, "The number of ranks.")
      .def_prop_ro("local_rank", &ProcessGroup::local_rank, "Its number on this machine.")
      .def_prop_ro("local_size", &ProcessGroup::local_size, "The group's ranks on this machine.")
      .def(
          "backend",
          [](const ProcessGroup& self, PlaceArg place) {
            return std::string(kBackends.at(static_cast<int>(self.backend(ToPlace(place)))));
          },
          "place"_a, "What serves tensors on `place`: 'symmetric', 'nccl' or 'callbacks'.")
      .def(
          "subgroup",
          [](const ProcessGroup& self, const std::vector<int>& ranks) {
            return MakeGroup([&] { return self.Subgroup(ranks); });
          },
          "ranks"_a, "A group of these ranks, in this order. Only they call it.")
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
