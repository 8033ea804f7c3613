#include "paddle_lite/python/pytorch.h"

#include <string>
#include <string_view>
#include <utility>

#include "paddle_lite/python/arguments.h"
#include "paddle_lite/python/errors.h"

namespace paddle_lite::python {
namespace {

// The oldest that the tests have run on.
constexpr std::pair<int, int> kLeastVersion = {2, 7};

nb::handle LoadedModule(const char* name) {
  PyObject* const found = PyDict_GetItemString(PyImport_GetModuleDict(), name);
  return found == Py_None ? nullptr : found;
}

// None if PyTorch is not loaded, or not yet that far.
nb::object TensorType() {
  const nb::handle torch = LoadedTorch();
  return torch ? nb::getattr(torch, "Tensor", nb::none()) : nb::none();
}

int CurrentStreamFromPython(std::int32_t /*device_type*/, std::int32_t device, void** out) {
  try {
    const nb::object cuda = LoadedTorch().attr("cuda");
    *out = nullptr;
    if (nb::bool_(cuda.attr("is_initialized")())) {
      *out = PyLong_AsVoidPtr(cuda.attr("current_stream")(device).attr("cuda_stream").ptr());
    }
    return PyErr_Occurred() == nullptr ? 0 : -1;
  } catch (nb::python_error& error) {
    error.restore();
    return -1;
  }
}

}  // namespace

nb::handle LoadedTorch() { return LoadedModule("torch"); }

bool IsTorchTensor(nb::handle object) {
  const nb::object type = TensorType();
  return type.is_type() &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

void CheckTorchVersion() {
  const std::string text = ToText(LoadedTorch().attr("__version__"));
  const std::string_view version = text;
  const std::string_view rest = version.substr(version.find('.') + 1);
  const std::optional major = ParseNumber<int>(version.substr(0, version.find('.')));
  const std::optional minor = ParseNumber<int>(rest.substr(0, rest.find('.')));
  if (!major || !minor || std::pair(*major, *minor) >= kLeastVersion) return;
  Raise(PyExc_RuntimeError, "paddle_lite needs PyTorch ", kLeastVersion.first, ".",
        kLeastVersion.second, " or later, and this process has imported ", version,
        ". Upgrade PyTorch.");
}

std::optional<int> TorchWorldSize() {
  const nb::handle dist = LoadedModule("torch.distributed");
  if (!dist || !nb::hasattr(dist, "is_initialized") || !nb::bool_(dist.attr("is_initialized")())) {
    return std::nullopt;
  }
  return nb::cast<int>(dist.attr("get_world_size")());
}

bool SpawnedByTorch() {
  constexpr const char* kSpawner = "torch.multiprocessing.spawn";
  if (!LoadedModule(kSpawner)) return false;
  const nb::object process = nb::module_::import_("multiprocessing").attr("current_process")();
  const nb::object target = nb::getattr(process, "_target", nb::none());
  return nb::getattr(target, "__module__", nb::none()).equal(nb::str(kSpawner));
}

bool IsMultiprocessingChild() {
  const nb::handle multiprocessing = LoadedModule("multiprocessing");
  return multiprocessing && !multiprocessing.attr("parent_process")().is_none();
}

const dlpack::ExchangeApi* ExchangeApiOf(nb::handle type) {
  constexpr const char* kCapsule = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kCapsule) == 0) return nullptr;
  const auto* api =
      static_cast<const dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kCapsule));
  while (api != nullptr && api->version.major != dlpack::kVersion.major) api = api->previous;
  return api;
}

const dlpack::ExchangeApi* TorchExchangeApi() {
  const nb::object type = TensorType();
  if (!type.is_type()) return nullptr;
  if (const dlpack::ExchangeApi* api = ExchangeApiOf(type)) return api;
  CheckTorchVersion();
  static constexpr dlpack::ExchangeApi kThroughPython = {.current_stream = CurrentStreamFromPython};
  return &kThroughPython;
}

}  // namespace paddle_lite::python
