// The CUDA calls for devices, contexts and errors.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <utility>

#include "tests/cuda_sim/devices.h"
#include "tests/cuda_sim/runtime.h"

namespace cuda_sim {
namespace {

// Counts a call that cannot fail, and returns the sticky error if there is one.
cudaError_t CountCall(const char* name) {
  Runtime& runtime = Runtime::Get();
  const Lock lock;
  runtime.Count(name);
  return runtime.scheduler.halted();
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  return Call(__func__, Needs::kDriver, [&](Runtime& runtime) {
    Out(count) = static_cast<int>(runtime.visible_devices().size());
  });
}

cudaError_t cudaDriverGetVersion(int* version) {
  if (version == nullptr) return cudaErrorInvalidValue;
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  return Call(__func__, Needs::kDriver, [&](Runtime&) { Out(device) = ThisThread().device; });
}

cudaError_t cudaSetDevice(int device) {
  return Call(__func__, Needs::kDriver, [&](Runtime& runtime) {
    runtime.CheckDevice(device);
    ThisThread().device = device;
    runtime.has_context[device] = true;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return Call(__func__, Needs::kDriver, [&](Runtime& runtime) {
    runtime.CheckDevice(device);
    const int installed = runtime.visible_devices()[device];
    Out(properties) = {};
    std::snprintf(properties->name, sizeof(properties->name), "Simulated GPU %d", installed);
    properties->uuid = DeviceUuid(installed);
    properties->totalGlobalMem = runtime.config.device_bytes;
    properties->multiProcessorCount = 4;
    properties->warpSize = 32;
    properties->maxThreadsPerBlock = 1024;
    properties->maxThreadsPerMultiProcessor = 2048;
    properties->sharedMemPerBlock = 48 << 10;
    properties->major = 9;
    properties->minor = 0;
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return Call(__func__, Needs::kDriver, [&](Runtime& runtime) {
    runtime.CheckDevice(device);
    runtime.CheckDevice(peer);
    Out(can) = runtime.config.peer_access && device != peer ? 1 : 0;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    const int device = ThisThread().device;
    runtime.streams.CheckUnsafeCall();
    runtime.CheckDevice(peer);
    Require(flags == 0, cudaErrorInvalidValue, "the flags must be 0");
    Require(peer != device, cudaErrorInvalidDevice, "a device is not its own peer");
    Require(runtime.config.peer_access, cudaErrorPeerAccessUnsupported, "--no_peer_access is set");
    runtime.has_context[peer] = true;
    Require(!std::exchange(runtime.accesses_peer[device][peer], true),
            cudaErrorPeerAccessAlreadyEnabled, "it was enabled before");
  });
}

cudaError_t cudaDeviceSynchronize() {
  return Call(__func__, Needs::kContext, [](Runtime& runtime) {
    runtime.streams.CheckUnsafeCall();
    runtime.scheduler.Wait(runtime.streams.HostClock(ThisThread().device));
  });
}

cudaError_t cudaGetLastError() {
  const cudaError_t sticky = CountCall(__func__);
  const cudaError_t last = std::exchange(ThisThread().last_error, cudaSuccess);
  return sticky != cudaSuccess ? sticky : last;
}

cudaError_t cudaPeekAtLastError() {
  const cudaError_t sticky = CountCall(__func__);
  return sticky != cudaSuccess ? sticky : ThisThread().last_error;
}

const char* cudaGetErrorName(cudaError_t error) {
  CountCall(__func__);
  return Describe(error).name;
}

const char* cudaGetErrorString(cudaError_t error) {
  CountCall(__func__);
  return Describe(error).text;
}

}  // extern "C"
}  // namespace cuda_sim
