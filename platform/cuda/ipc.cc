#include "platform/cuda/ipc.h"

#include <bit>

#include "platform/base/fail.h"
#include "platform/base/log.h"
#include "platform/cuda/call.h"
#include "platform/cuda/runtime.h"

namespace paddle_lite::cuda {
namespace {

void Undo(cudaError_t (*call)(void*), const char* name, int device, void* pointer) noexcept {
  if (IsGone()) return;
  try {
    const DeviceScope scope(device);
    Check(call(pointer), name, device);
  } catch (const std::exception& error) {
    Log(LogLevel::kError, error.what());
  }
}

// As Check, but kUnavailable where the machine or the way that the ranks were started rules IPC
// out.
void CheckSharing(cudaError_t status, const char* call, int device) {
  const bool unsupported = status == cudaErrorPeerAccessUnsupported ||
                           status == cudaErrorTooManyPeers || status == cudaErrorNotSupported ||
                           status == cudaErrorInvalidDevice || status == cudaErrorInvalidValue;
  try {
    Check(status, call, device);
  } catch (const Error& error) {
    if (!unsupported) throw;
    Fail(ErrorCode::kUnavailable, error.what(),
         " Symmetric memory needs devices that are visible to each other and allow peer access. "
         "Without that, collectives need libnccl.so.2 and the auto or nccl backend.");
  }
}

}  // namespace

IpcHandle Export(int device, void* base) {
  const DeviceScope scope(device);
  cudaIpcMemHandle_t handle = {};
  CheckSharing(cudaIpcGetMemHandle(&handle, base), "cudaIpcGetMemHandle", device);
  return std::bit_cast<IpcHandle>(handle);
}

void* Import(int device, const IpcHandle& handle) {
  const DeviceScope scope(device);
  void* base = nullptr;
  CheckSharing(cudaIpcOpenMemHandle(&base, std::bit_cast<cudaIpcMemHandle_t>(handle),
                                    cudaIpcMemLazyEnablePeerAccess),
               "cudaIpcOpenMemHandle", device);
  return base;
}

void CloseImport(int device, void* base) noexcept {
  Undo(cudaIpcCloseMemHandle, "cudaIpcCloseMemHandle", device, base);
}

void* MapHostMemory(int device, void* memory, std::size_t bytes) {
  const DeviceScope scope(device);
  Check(cudaHostRegister(memory, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped),
        "cudaHostRegister", device);
  void* on_device = nullptr;
  const cudaError_t status = cudaHostGetDevicePointer(&on_device, memory, 0);
  if (status != cudaSuccess) UnmapHostMemory(device, memory);
  Check(status, "cudaHostGetDevicePointer", device);
  return on_device;
}

void UnmapHostMemory(int device, void* memory) noexcept {
  Undo(cudaHostUnregister, "cudaHostUnregister", device, memory);
}

}  // namespace paddle_lite::cuda
