#include "framework/training/state.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include "framework/distributed/internal.h"
#include "framework/io/internal.h"
#include "framework/training/internal.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/call_operands.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/file_calls.h"
#include "paddle_lite/python/groups.h"

namespace paddle_lite::python {
namespace {

// A failed write is an OSError on every rank, though only one has its errno.
template <typename Work>
void WhileSaving(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    using enum ErrorCode;
    if (error.error_number() != 0) RaiseOSError(error.error_number(), error, {});
    const ErrorCode code = error.code();
    if (code != kResourceExhausted && code != kExternal && code != kNotFound) throw;
    RaiseText(PyExc_OSError, error.what());
  }
}

// `item` is (name, tensor, dims, offsets).
StatePart ToPart(nb::handle item, CallOperands& call) {
  StatePart part = {.name = nb::cast<std::string>(item[0])};
  try {
    part.tensor = call.Take(TensorArg{nb::object(item[1])});
    part.dims = ToShape({nb::object(item[2])});
    part.offsets = nb::cast<std::vector<std::int64_t>>(item[3]);
  } catch (const std::exception&) {
    RethrowAbout(StrCat("Tensor ", Quote(part.name)));
  }
  return part;
}

PendingSave Save(const nb::callable& describe, PathArg path,
                 const std::optional<ProcessGroup>& group, bool keep_snapshot, nb::set started) {
  CallOperands call;
  std::string folder;
  std::vector<StatePart> parts;
  SaveStateOptions options = {
      .group = group, .compare_replicas = true, .keep_snapshot = keep_snapshot};
  ConvertOrRefuse(group ? std::span(&*group, 1) : std::span<const ProcessGroup>(), [&] {
    const nb::object described = describe();
    folder = ToPath(path);
    for (const nb::handle item : described[0]) parts.push_back(ToPart(item, call));
    options.metadata = nb::cast<std::map<std::string, std::string>>(described[1]);
  });
  std::optional<PendingSave> save;
  try {
    WhileSaving([&] {
      WaitForRanks([&] { call.Run([&] { save = SaveState(folder, parts, options); }); });
    });
  } catch (const std::exception&) {
    if (save) started.add(*save);  // A signal handler has raised since.
    throw;
  }
  started.add(*save);
  return *save;
}

std::vector<std::string> ExchangeText(const ProcessGroup& group, const std::string& text) {
  std::vector<std::string> all;
  WaitForRanks([&] {
    WithoutGil([&] {
      all = distributed::ExchangeBytes(group, distributed::Operation::kLoadState,
                                       [&] { return text; });
    });
  });
  return all;
}

}  // namespace

void BindState(nb::module_& module) {
  nb::class_<PendingSave>(module, "PendingSave",
                          "A save that may still be under way. Dropping it does not stop the save.")
      .def("is_done", &PendingSave::IsDone, "Whether wait() would return or raise at once.")
      .def(
          "wait",
          [](const PendingSave& self) { WhileSaving([&] { WithoutGil([&] { self.Wait(); }); }); },
          "Blocks until every rank's part is durable and the state is in place, or raises any\n"
          "rank's failure. The ranks need not call it together, or at all.")
      .def(
          "_await_end",
          [](const PendingSave& self) {
            WithoutGil([&] { PendingSaveAccess::Of(self).WaitWithoutHearing(); });
          },
          "Blocks likewise, but leaves a failure for wait() or the next save.");
  module.def(
      "_save_state", Save, "describe"_a, "path"_a, "group"_a.none(), "keep_snapshot"_a, "started"_a,
      "`describe` gives the parts, each (name, tensor, shape, offsets), and the metadata.\n"
      "If it raises, so do the other ranks' calls. A save that starts is added to `started`,\n"
      "even if Ctrl-C then ends the call.");
  module.def(
      "_release_snapshot",
      [](const std::optional<ProcessGroup>& group) {
        WaitForRanks([&] { WithoutGil([&] { ReleaseSnapshot(group); }); });
      },
      "group"_a.none(), "For paddle_lite.torch.");
  module.def("_is_closed", distributed::IsClosed, "group"_a, "Whether it has failed for good.");
  module.def("_refuse_reentry", RefuseReentry, "Raises in a signal handler that runs in a wait.");
  module.def("_close_as_interrupted", distributed::CloseAsInterrupted, "group"_a,
             "Fails the other ranks' calls.");
  module.def("_set_call_number", distributed::SetCallNumber, "group"_a, "number"_a,
             "Says which call this rank is in.");
  module.def("_closed_by_call", distributed::IsClosedByCall, "group"_a, "number"_a,
             "Whether a rank closed it in that call or an earlier one.");
  module.def(
      "_fingerprint",
      [](const CheckpointReader& reader) {
        return CheckpointReaderAccess::Of(reader)->fingerprint;
      },
      "reader"_a, "A checksum of all of a saved state. 0 for any other checkpoint.");
  module.def("_exchange_text", ExchangeText, "group"_a, "text"_a, "Every rank's text.");
}

}  // namespace paddle_lite::python
