#include "paddle_lite/python/gil.h"

#include <unistd.h>

#include <exception>

#include "platform/internal.h"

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

// A thread's time in the library without the GIL. These nest, since a callback may call it again.
struct ReleasedGil {
  void Lock() const {
    OrPark([&] { PyEval_RestoreThread(state); });
  }

  ReleasedGil* outer;
  PyThreadState* state;
  std::exception_ptr raised = nullptr;
};

thread_local ReleasedGil* current = nullptr;

std::exception_ptr Attempt(FunctionRef<void()> work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

// It has no Python caller, to whom the exception itself could go.
void WithGilOnLibraryThread(FunctionRef<void()> work) {
  std::exception_ptr failure =
      std::make_exception_ptr(Error(ErrorCode::kUnavailable, "Python has exited."));
  ReleaseWithGil([&] {
    ReleasedGil released = {nullptr, PyEval_SaveThread()};
    current = &released;
    failure = Attempt([&] { WithGil(work); });
    current = nullptr;
    released.Lock();
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void WithoutGil(FunctionRef<void()> work) {
  ReleasedGil released = {current, PyEval_SaveThread()};
  current = &released;
  std::exception_ptr failure;
  OrPark([&] { failure = Attempt(work); });
  current = released.outer;
  released.Lock();
  if (released.raised) std::rethrow_exception(released.raised);
  if (failure) std::rethrow_exception(failure);
}

void WithGil(FunctionRef<void()> work) {
  if (current == nullptr) return WithGilOnLibraryThread(work);
  ReleasedGil& released = *current;
  std::string what;
  ErrorCode code = ErrorCode::kExternal;
  released.Lock();
  OrPark([&] {
    try {
      work();
    } catch (const nb::python_error& error) {
      what = nb::repr(error.value()).c_str();
      if (error.matches(PyExc_TimeoutError)) code = ErrorCode::kExecutionTimeout;
      if (!released.raised) released.raised = std::current_exception();
    } catch (const std::exception& error) {
      what = error.what();
    }
  });
  PyEval_SaveThread();
  if (!what.empty()) Fail(code, "Python raised ", what, ".");
}

bool HoldsGil() {
#ifdef Py_LIMITED_API
  // The stable ABI lacks PyGILState_Check. From 3.12, a thread without the GIL has no current
  // state.
  return PyThreadState_GetDict() != nullptr;
#else
  return PyGILState_Check() != 0;
#endif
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
