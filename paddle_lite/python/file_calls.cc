#include "paddle_lite/python/file_calls.h"

#include <chrono>

#include "paddle_lite/python/spellings.h"
#include "platform/internal.h"

namespace paddle_lite::python {

std::string ToPath(PathArg path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.object.ptr(), static_cast<void*>(&encoded)) == 0) {
    throw nb::python_error();
  }
  return nb::steal<nb::bytes>(encoded).c_str();
}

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

[[noreturn]] void RaiseOSError(int number, const Error& error, nb::handle path) {
  const nb::object name = path.is_valid() ? nb::steal(PyOS_FSPath(path.ptr())) : nb::none();
  if (!name.is_valid()) throw nb::python_error();
  const std::string message = Escape(SpellAsPython(error.what()));
  const nb::object raised = nb::handle(PyExc_OSError)(number, message, name);
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
  throw nb::python_error();
}

}  // namespace paddle_lite::python
