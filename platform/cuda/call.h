// What every call into the CUDA runtime is wrapped in. Only CUDA builds include this.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

namespace paddle_lite::cuda {

// Throws an Error that names `call` unless `status` is success, and clears the thread's last
// error, so that the application does not find ours later.
void Check(cudaError_t status, const char* call, int device);

// The same for a CUresult.
void CheckDriver(int status, const char* call, int device);

// A function of the driver, as CUDA 12.3 declares it, or null.
void* DriverEntryPoint(const char* name, int device);

// Opens a library of the toolkit. The loader's own search comes first, so that LD_LIBRARY_PATH
// wins, and then the CUDA runtime's folder. `need` starts the error, as in "X needs cuBLAS".
void* OpenBesideRuntime(const std::string& name, const char* need);

// Whether the device has a context in this process. Creates none.
bool InUse(int device);

// Makes a device current, and lets this thread call CUDA while another captures a graph. It puts
// the earlier device back only if that is in use, because selecting a device creates its context.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  void RestoreDevice() const noexcept;

  int restore_ = -1;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace paddle_lite::cuda
