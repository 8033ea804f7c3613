#include "platform/cuda/call.h"

#include <cuda.h>
#include <dlfcn.h>

#include <atomic>
#include <string_view>

#include "platform/base/fail.h"
#include "platform/base/log.h"
#include "platform/cuda/runtime.h"

namespace paddle_lite::cuda {
namespace {

// The errors after which CUDA fails every call of the process.
bool IsSticky(cudaError_t status) {
  switch (status) {
    case cudaErrorECCUncorrectable:
    case cudaErrorContained:
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorTensorMemoryLeak:
    case cudaErrorMpsClientTerminated:
    case cudaErrorExternalDevice:
      return true;
    default:
      return false;
  }
}

// For a call that puts the caller's state back, and is harmless to repeat.
template <typename Function>
cudaError_t TryTwice(const Function& call) {
  if (call() == cudaSuccess) return cudaSuccess;
  const cudaError_t status = call();
  cudaGetLastError();
  return status;
}

}  // namespace

void Check(cudaError_t status, const char* call, int device) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  Fail(status == cudaErrorMemoryAllocation ? ErrorCode::kResourceExhausted : ErrorCode::kExternal,
       call, " failed on cuda:", device, ": ", cudaGetErrorString(status), " (",
       cudaGetErrorName(status), ").",
       IsSticky(status) ? " Earlier work on the device caused this, and CUDA stays unusable until "
                          "the process restarts."
                        : "");
}

void CheckDriver(int status, const char* call, int device) {
  // The driver and the runtime give their errors the same numbers.
  Check(static_cast<cudaError_t>(status), call, device);
}

void* DriverEntryPoint(const char* name, int device) {
  void* entry = nullptr;
  Check(cudaGetDriverEntryPointByVersion(name, &entry, 12030, cudaEnableDefault, nullptr),
        "cudaGetDriverEntryPointByVersion", device);
  return entry;
}

void* OpenBesideRuntime(const std::string& name, const char* need) {
  if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  const std::string reason = dlerror();
  Dl_info runtime{};
  if (dladdr(reinterpret_cast<void*>(&cudaGetDevice), &runtime) != 0) {
    const std::string path = runtime.dli_fname;
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    // NVIDIA's wheels put NCCL in nvidia/nccl/lib, and CUDA 12's cuBLAS in nvidia/cublas/lib.
    const std::size_t start = std::string_view("lib").size();
    const std::string package = name.substr(start, name.find('.') - start);
    for (const std::string& candidate :
         {folder + name, StrCat(folder, "../../", package, "/lib/", name)}) {
      if (void* library = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    }
  }
  Fail(ErrorCode::kUnavailable, need, ", which did not load: ", reason,
       ". Install it beside the CUDA runtime, or add its folder to LD_LIBRARY_PATH.");
}

bool InUse(int device) {
  using GetState = CUresult (*)(CUdevice, unsigned*, int*);
  static constinit std::atomic<GetState> get_state{nullptr};
  if (get_state == nullptr) {
    void* entry = DriverEntryPoint("cuDevicePrimaryCtxGetState", device);
    if (entry == nullptr)
      Fail(ErrorCode::kExternal, "The driver lacks cuDevicePrimaryCtxGetState.");
    get_state = reinterpret_cast<GetState>(entry);
  }
  unsigned flags = 0;
  int active = 0;
  CheckDriver(get_state.load()(device, &flags, &active), "cuDevicePrimaryCtxGetState", device);
  return active != 0;
}

DeviceScope::DeviceScope(int device) {
  RequireDevice(device);
  int current = 0;
  Check(cudaGetDevice(&current), "cudaGetDevice", device);
  if (current != device) {
    if (InUse(current)) restore_ = current;
    Check(cudaSetDevice(device), "cudaSetDevice", device);
  }
  const cudaError_t status = cudaThreadExchangeStreamCaptureMode(&mode_);
  if (status != cudaSuccess) RestoreDevice();
  Check(status, "cudaThreadExchangeStreamCaptureMode", device);
}

DeviceScope::~DeviceScope() {
  TryTwice([&] { return cudaThreadExchangeStreamCaptureMode(&mode_); });
  RestoreDevice();
}

void DeviceScope::RestoreDevice() const noexcept {
  if (restore_ < 0) return;
  const cudaError_t status = TryTwice([&] { return cudaSetDevice(restore_); });
  if (status != cudaSuccess && status != cudaErrorCudartUnloading) {
    Log(LogLevel::kError, StrCat("Could not make cuda:", restore_,
                                 " current again: ", cudaGetErrorString(status), "."));
  }
}

}  // namespace paddle_lite::cuda
