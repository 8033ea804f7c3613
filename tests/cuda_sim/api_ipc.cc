// The CUDA calls that share device memory between processes, and host memory with devices.
#include <cuda_runtime_api.h>

#include "tests/cuda_sim/runtime.h"

namespace cuda_sim {
extern "C" {

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return Call(__func__, Needs::kContext,
              [&](Runtime& runtime) { Out(handle) = runtime.memory.Export(pointer); });
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    runtime.streams.CheckUnsafeCall();
    Require(flags == cudaIpcMemLazyEnablePeerAccess, cudaErrorInvalidValue,
            "the flags must be cudaIpcMemLazyEnablePeerAccess");
    Require(runtime.config.peer_access, cudaErrorPeerAccessUnsupported, "--no_peer_access is set");
    void*& result = Out(pointer);
    result = runtime.memory.Import(ThisThread().device, handle);
  });
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  const char* name = __func__;
  return Call(name, Needs::kContext, [&](Runtime& runtime) {
    runtime.streams.CheckUnsafeCall();
    runtime.scheduler.AwaitSpinningWork();
    const Range allocation = runtime.memory.AllocationAt(pointer, MemoryKind::kDevice);
    if (int& opens = runtime.memory.Opens(allocation); opens > 1) {
      --opens;
      return;
    }
    runtime.races.Free(name, allocation);
    Require(!runtime.races.raced(), cudaErrorIllegalAddress, "work may still use the memory");
    runtime.memory.Free(allocation);
  });
}

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    runtime.streams.CheckUnsafeCall();
    Require(flags == (cudaHostRegisterPortable | cudaHostRegisterMapped), cudaErrorNotSupported,
            "the simulator registers only portable, mapped memory");
    runtime.memory.Register(ThisThread().device, {pointer, size});
  });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* pointer, unsigned flags) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    Require(flags == 0 && runtime.memory.Find(pointer).kind == MemoryKind::kPinned,
            cudaErrorInvalidValue, "the memory is not pinned, or the flags are not 0");
    Out(on_device) = pointer;
  });
}

cudaError_t cudaHostUnregister(void* pointer) {
  const char* name = __func__;
  return Call(name, Needs::kContext, [&](Runtime& runtime) {
    runtime.streams.CheckUnsafeCall();
    runtime.scheduler.AwaitSpinningWork();
    Require(runtime.memory.IsRegistered(pointer), cudaErrorHostMemoryNotRegistered,
            "the pointer does not start a registered range");
    const Range range = runtime.memory.AllocationAround(pointer);
    runtime.races.Free(name, range);
    Require(!runtime.races.raced(), cudaErrorIllegalAddress, "work may still use the memory");
    runtime.memory.Free(range);
  });
}

}  // extern "C"
}  // namespace cuda_sim
