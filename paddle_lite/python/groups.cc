#include "paddle_lite/python/groups.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "framework/distributed/internal.h"
#include "framework/tensor/factories.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/gil.h"
#include "paddle_lite/python/pytorch.h"
#include "platform/internal.h"

namespace paddle_lite::python {
namespace {

using BackendArg = Typed<const_name("paddle_lite.typing.Backend")>;

thread_local bool waiting_for_ranks = false;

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

GroupOptions Options(double timeout, BackendArg backend) {
  return {ToTimeout(timeout), Choose(backend.object, "a backend", distributed::kBackendNames)};
}

// `engine` has the members of GroupCallbacks, whose methods take tensors in place of pointers and
// sizes. GroupCallbacks says how long those are valid.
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
          .thread_safe = true,
          .broadcast =
              [=](void* data, std::size_t bytes, int root) {
                WithGil([&] { method("broadcast")(view(data, bytes, DType::kUInt8), root); });
              },
          .send =
              [=](const void* data, std::size_t bytes, int to, int tag) {
                WithGil([&] { method("send")(view(data, bytes, DType::kUInt8), to, tag); });
              },
          .recv =
              [=](void* data, std::size_t bytes, int from, int tag) {
                WithGil([&] { method("recv")(view(data, bytes, DType::kUInt8), from, tag); });
              }};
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
  PyObject* given = !args.empty() ? PyTuple_GetItem(args.ptr(), 0)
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

void RefuseReentry() {
  if (!waiting_for_ranks) return;
  Raise(PyExc_RuntimeError,
        "A signal handler cannot use a group while its thread waits for other ranks, nor "
        "save while it is in a save. Set a flag in the handler, and make the call afterwards.");
}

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
  ConvertOrRefuse(groups, convert, distributed::RefuseCall);
}

void ConvertOrRefuse(std::span<const ProcessGroup> groups, FunctionRef<void()> convert,
                     const Refuse& tell) {
  if (groups.empty()) return convert();
  RefuseReentry();
  const auto refuse = [&](const std::exception& why) {
    const auto tell_all = [&] {
      for (const ProcessGroup& group : groups) tell(group, why);
    };
    WaitForRanks([&] { WithoutGil(tell_all); });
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

std::chrono::milliseconds ToTimeout(double seconds) {
  if (!(seconds > 0)) {
    Raise(PyExc_ValueError, "The timeout is a positive number of seconds, not ", seconds, ".");
  }
  constexpr double kLongest = 0x1p52;  // In milliseconds, and as good as infinity.
  return std::chrono::milliseconds(
      static_cast<std::int64_t>(std::min(std::ceil(seconds * 1e3), kLongest)));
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
  group
      .def("barrier", Barrier, nb::sig("def barrier(self) -> None"),
           "Returns once every rank has called it. It does not wait for devices.")
      .def("subgroup", Subgroup,
           nb::sig("def subgroup(self, ranks: collections.abc.Sequence[int]) -> ProcessGroup"),
           "A group of these ranks, in this order. Only they call it.");
  BindCollectives(group);

  module.def(
      "_refuse",
      [](const ProcessGroup& self, const std::string& why) {
        const Error error(ErrorCode::kInvalidArgument, why);
        WaitForRanks([&] { WithoutGil([&] { distributed::RefuseCall(self, error); }); });
      },
      "group"_a, "why"_a, "Stands for this rank's next collective, which it cannot make.");
  module.def(
      "_refuse_message",
      [](const ProcessGroup& self, const std::string& why, std::optional<int> other, int tag,
         bool sends) {
        using enum distributed::Operation;
        const auto refuse = [&] {
          distributed::RefuseMessage(self, sends ? kSend : kRecv,
                                     other.value_or(ProcessGroup::kAnyRank), tag,
                                     Error(ErrorCode::kInvalidArgument, why));
        };
        WaitForRanks([&] { WithoutGil(refuse); });
      },
      "group"_a, "why"_a, "other"_a.none(), "tag"_a, "sends"_a, "The same for a send or a recv.");
  module.def(
      "_close",
      [](const ProcessGroup& self, const std::string& what) {
        distributed::CloseBecauseThisRank(self, what);
      },
      "group"_a, "what"_a,
      "Ends every wait on the group, for good. `what` completes 'Rank 1 ...'.");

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
