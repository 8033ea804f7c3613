#include "paddle_lite/python/errors.h"

#include <new>
#include <string_view>

#include "paddle_lite/python/spellings.h"
#include "platform/internal.h"

namespace paddle_lite::python {
namespace {

namespace nb = nanobind;

void SetError(PyObject* type, std::string_view cpp_message) {
  const std::string message = SpellAsPython(cpp_message);
  const nb::object text = nb::steal(
      PyUnicode_DecodeUTF8(message.data(), static_cast<Py_ssize_t>(message.size()), "replace"));
  if (text.is_valid()) PyErr_SetObject(type, text.ptr());
}

PyObject* TypeFor(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return PyExc_ValueError;
    case ErrorCode::kNotFound:
      return PyExc_KeyError;
    case ErrorCode::kOutOfRange:
      return PyExc_IndexError;
    case ErrorCode::kResourceExhausted:
      return PyExc_MemoryError;
    case ErrorCode::kExecutionTimeout:
      return PyExc_TimeoutError;
    case ErrorCode::kUnimplemented:
      return PyExc_NotImplementedError;
    default:
      return PyExc_RuntimeError;
  }
}

}  // namespace

void TranslateErrors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      SetError(TypeFor(error.code()), error.what());
    } catch (const std::bad_alloc&) {
      PyErr_NoMemory();
    }
  });
}

void RaiseText(PyObject* type, std::string_view message) {
  SetError(type, message);
  throw nb::python_error();
}

void RethrowAbout(const std::string& subject) {
  try {
    throw;
  } catch (const Error& error) {
    FailBecause(error, subject, ": ", error.what());
  } catch (const nb::python_error& error) {
    const nb::handle raised = error.value();
    const nb::tuple args(raised.attr("args"));
    if (args.size() == 1 && nb::isinstance<nb::str>(args[0])) {
      raised.attr("args") = nb::make_tuple(nb::str("{}: {}").format(subject.c_str(), args[0]));
    } else {
      raised.attr("add_note")(subject.c_str());
    }
    throw;
  }
}

std::string TypeName(nb::handle object) { return nb::inst_name(object).c_str(); }

}  // namespace paddle_lite::python
