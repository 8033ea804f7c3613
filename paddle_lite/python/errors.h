// From the library's errors to Python's exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "platform/error.h"
#include "platform/internal.h"

namespace paddle_lite::python {

// Makes each Error that leaves a binding the usual exception for its code.
void TranslateErrors();

// Raises `type`, with the message's C++ names spelled as in Python.
[[noreturn]] void RaiseText(PyObject* type, std::string_view message);

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Raise(PyObject* type, const Parts&... parts) {
  RaiseText(type, StrCat(parts...));
}

// Calls `call`, for which an Error with `code` means an exception of `type`.
template <typename Function>
decltype(auto) Raising(ErrorCode code, PyObject* type, const Function& call) {
  try {
    return call();
  } catch (const Error& error) {
    if (error.code() != code) throw;
    RaiseText(type, error.what());
  }
}

// Throws the exception that is being handled again, with `subject` before its message.
[[noreturn]] void RethrowAbout(const std::string& subject);

// The name of the object's type, for messages.
std::string TypeName(nanobind::handle object);

}  // namespace paddle_lite::python
