#include <nanobind/stl/string.h>

#include "framework/distributed/internal.h"
#include "paddle_lite/python/bindings.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/gil.h"
#include "paddle_lite/python/pytorch.h"
#include "platform/version.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  namespace python = paddle_lite::python;
  // A daemon thread or another framework may rightly hold a tensor at exit.
  nanobind::set_leak_warnings(false);
  python::TranslateErrors();
  paddle_lite::distributed::interrupt_check = python::SignalRaised;

  module.attr("__version__") = paddle_lite::StrCat(
      PADDLE_LITE_VERSION_MAJOR, ".", PADDLE_LITE_VERSION_MINOR, ".", PADDLE_LITE_VERSION_PATCH);
  module.def("_check_torch_version", python::CheckTorchVersion, "For paddle_lite.torch.");
  python::BindStreams(module);
  python::BindMemory(module);
  python::BindArenas(module);
  python::BindTorchAllocator(module);
  python::BindTorchThreads(module);
  python::BindTensor(module);
  python::BindFactories(module);
  python::BindOperations(module);
  python::BindCheckpoints(module);
  python::BindReaders(module);
  python::BindWeights(module);
  python::BindGroups(module);
  python::BindSymmetricMemory(module);
  python::BindFusedMatmuls(module);
  python::BindTraining(module);
  python::BindState(module);
}
