#include "paddle_lite/python/gil.h"

#include <unistd.h>

#include <exception>

#include "platform/base/fail.h"

namespace paddle_lite::python {
namespace {

// `call` throws nothing but pthread_exit's unwinding. See Note [Exit].
void OrPark(FunctionRef<void()> call) noexcept {
  try {
    call();
  } catch (...) {
    for (;;) pause();
  }
}

// A thread's stay in the library. Stays nest, since a callback may call it again.
struct Stay {
  void Lock() const {
    OrPark([&] { PyEval_RestoreThread(state); });
  }

  Stay* outer;
  PyThreadState* state;
  std::exception_ptr raised = nullptr;
};

thread_local Stay* current = nullptr;

std::exception_ptr Attempt(FunctionRef<void()> work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

}  // namespace

void WithoutGil(FunctionRef<void()> work) {
  Stay stay = {current, PyEval_SaveThread()};
  current = &stay;
  std::exception_ptr failure;
  OrPark([&] { failure = Attempt(work); });
  current = stay.outer;
  stay.Lock();
  if (stay.raised) std::rethrow_exception(stay.raised);
  if (failure) std::rethrow_exception(failure);
}

void WithGil(FunctionRef<void()> work) {
  Stay& stay = *current;
  std::string what;
  ErrorCode code = ErrorCode::kExternal;
  stay.Lock();
  OrPark([&] {
    try {
      work();
    } catch (const nb::python_error& error) {
      what = nb::repr(error.value()).c_str();
      if (error.matches(PyExc_TimeoutError)) code = ErrorCode::kExecutionTimeout;
      if (!stay.raised) stay.raised = std::current_exception();
    } catch (const std::exception& error) {
      what = error.what();
    }
  });
  PyEval_SaveThread();
  if (!what.empty()) Fail(code, "Python raised ", what, ".");
}

bool SignalRaised() {
  if (current == nullptr) return false;
  if (current->raised) return true;
  return Attempt([] {
           WithGil([] {
             if (PyErr_CheckSignals() != 0) throw nb::python_error();
           });
         }) != nullptr;
}

void ReleaseUnlessExiting(FunctionRef<void()> release) noexcept {
  if (Py_IsInitialized() != 0) OrPark(release);
}

void ReleaseWithGil(FunctionRef<void()> release) noexcept {
  ReleaseUnlessExiting([&] {
    const PyGILState_STATE state = PyGILState_Ensure();
    release();
    PyGILState_Release(state);
  });
}

std::shared_ptr<PyObject> Share(nb::handle object) {
  return {object.inc_ref().ptr(),
          [](PyObject* shared) { ReleaseWithGil([&] { Py_DECREF(shared); }); }};
}

}  // namespace paddle_lite::python
