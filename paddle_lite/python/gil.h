// Working without the GIL, and getting back to Python from there.
//
// Note [Exit]: before Python 3.14, a daemon thread that asks for the GIL during shutdown is ended
// with pthread_exit, which aborts the process if it unwinds through a destructor. Such a thread is
// parked here instead, as later Pythons do.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::python {

namespace nb = nanobind;

// Runs `work` without the GIL. If Python code raised inside it, through WithGil or a signal
// handler, that exception replaces whatever the library made of it.
void WithoutGil(FunctionRef<void()> work);

template <typename Work>
auto ResultWithoutGil(const Work& work) {
  std::optional<decltype(work())> result;
  WithoutGil([&] { result.emplace(work()); });
  return *std::move(result);
}

// For callbacks inside WithoutGil, or on a thread of the library's. A Python exception leaves it as
// an Error.
void WithGil(FunctionRef<void()> work);

// Whether this thread has the GIL.
bool HoldsGil();

// Inside WithoutGil, runs the pending signal handlers and says whether one has raised.
bool SignalRaised();

// Runs `release`, which may take the GIL, on any thread, unless the interpreter is gone.
void ReleaseUnlessExiting(FunctionRef<void()> release) noexcept;

// The same for one that needs the GIL.
void ReleaseWithGil(FunctionRef<void()> release) noexcept;

// A reference that can be copied and dropped without the GIL.
std::shared_ptr<PyObject> Share(nb::handle object);

}  // namespace paddle_lite::python
