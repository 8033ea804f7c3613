#include "tests/cuda_sim/errors.h"

namespace cuda_sim {
namespace {

// The texts are the real runtime's, so that messages read as they would on a GPU.
constexpr ErrorInfo kErrors[] = {
    {cudaSuccess, "cudaSuccess", "no error", false},
    {cudaErrorInvalidValue, "cudaErrorInvalidValue", "invalid argument", false},
    {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory", false},
    {cudaErrorInitializationError, "cudaErrorInitializationError", "initialization error", false},
    {cudaErrorCudartUnloading, "cudaErrorCudartUnloading", "driver shutting down", false},
    {cudaErrorInvalidMemcpyDirection, "cudaErrorInvalidMemcpyDirection",
     "invalid copy direction for memcpy", false},
    {cudaErrorStubLibrary, "cudaErrorStubLibrary", "CUDA driver is a stub library", false},
    {cudaErrorInsufficientDriver, "cudaErrorInsufficientDriver",
     "CUDA driver version is insufficient for CUDA runtime version", false},
    {cudaErrorDevicesUnavailable, "cudaErrorDevicesUnavailable",
     "CUDA-capable device(s) is/are busy or unavailable", false},
    {cudaErrorInvalidDeviceFunction, "cudaErrorInvalidDeviceFunction", "invalid device function",
     false},
    {cudaErrorNoDevice, "cudaErrorNoDevice", "no CUDA-capable device is detected", false},
    {cudaErrorInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal", false},
    {cudaErrorDeviceUninitialized, "cudaErrorDeviceUninitialized", "invalid device context", false},
    {cudaErrorECCUncorrectable, "cudaErrorECCUncorrectable", "uncorrectable ECC error encountered",
     true},
    {cudaErrorPeerAccessUnsupported, "cudaErrorPeerAccessUnsupported",
     "peer access is not supported between these two devices", false},
    {cudaErrorContained, "cudaErrorContained",
     "Invalid access of peer GPU memory over nvlink or a hardware error", true},
    {cudaErrorOperatingSystem, "cudaErrorOperatingSystem",
     "OS call failed or operation not supported on this OS", false},
    {cudaErrorInvalidResourceHandle, "cudaErrorInvalidResourceHandle", "invalid resource handle",
     false},
    {cudaErrorIllegalState, "cudaErrorIllegalState",
     "the operation cannot be performed in the present state", false},
    {cudaErrorSymbolNotFound, "cudaErrorSymbolNotFound", "named symbol not found", false},
    {cudaErrorNotReady, "cudaErrorNotReady", "device not ready", false},
    {cudaErrorIllegalAddress, "cudaErrorIllegalAddress", "an illegal memory access was encountered",
     true},
    {cudaErrorLaunchTimeout, "cudaErrorLaunchTimeout", "the launch timed out and was terminated",
     true},
    {cudaErrorPeerAccessAlreadyEnabled, "cudaErrorPeerAccessAlreadyEnabled",
     "peer access is already enabled", false},
    {cudaErrorAssert, "cudaErrorAssert", "device-side assert triggered", true},
    {cudaErrorTooManyPeers, "cudaErrorTooManyPeers", "peer mapping resources exhausted", false},
    {cudaErrorHostMemoryAlreadyRegistered, "cudaErrorHostMemoryAlreadyRegistered",
     "part or all of the requested memory range is already mapped", false},
    {cudaErrorHostMemoryNotRegistered, "cudaErrorHostMemoryNotRegistered",
     "pointer does not correspond to a registered memory region", false},
    {cudaErrorHardwareStackError, "cudaErrorHardwareStackError", "hardware stack error", true},
    {cudaErrorIllegalInstruction, "cudaErrorIllegalInstruction",
     "an illegal instruction was encountered", true},
    {cudaErrorMisalignedAddress, "cudaErrorMisalignedAddress", "misaligned address", true},
    {cudaErrorInvalidAddressSpace, "cudaErrorInvalidAddressSpace",
     "operation not supported on global/shared address space", true},
    {cudaErrorInvalidPc, "cudaErrorInvalidPc", "invalid program counter", true},
    {cudaErrorLaunchFailure, "cudaErrorLaunchFailure", "unspecified launch failure", true},
    {cudaErrorTensorMemoryLeak, "cudaErrorTensorMemoryLeak", "tensor memory not completely freed",
     true},
    {cudaErrorNotPermitted, "cudaErrorNotPermitted", "operation not permitted", false},
    {cudaErrorNotSupported, "cudaErrorNotSupported", "operation not supported", false},
    {cudaErrorMpsClientTerminated, "cudaErrorMpsClientTerminated",
     "the MPS client has been terminated by the server", true},
    {cudaErrorStreamCaptureUnsupported, "cudaErrorStreamCaptureUnsupported",
     "operation not permitted when stream is capturing", false},
    {cudaErrorStreamCaptureInvalidated, "cudaErrorStreamCaptureInvalidated",
     "operation failed due to a previous error during capture", false},
    {cudaErrorStreamCaptureIsolation, "cudaErrorStreamCaptureIsolation",
     "dependency created on uncaptured work in another stream", false},
    {cudaErrorStreamCaptureImplicit, "cudaErrorStreamCaptureImplicit",
     "operation would make the legacy stream depend on a capturing blocking stream", false},
    {cudaErrorCapturedEvent, "cudaErrorCapturedEvent",
     "operation not permitted on an event last recorded in a capturing stream", false},
    {cudaErrorStreamCaptureWrongThread, "cudaErrorStreamCaptureWrongThread",
     "attempt to terminate a thread-local capture sequence from another thread", false},
    {cudaErrorExternalDevice, "cudaErrorExternalDevice",
     "an async error has occured in external entity outside of CUDA", true},
    {cudaErrorUnknown, "cudaErrorUnknown", "unknown error", false},
};

constexpr ErrorInfo kUnrecognized = {cudaErrorUnknown, "unrecognized error code",
                                     "unrecognized error code", false};

}  // namespace

const ErrorInfo& Describe(cudaError_t error) {
  for (const ErrorInfo& info : kErrors) {
    if (info.error == error) return info;
  }
  return kUnrecognized;
}

std::optional<cudaError_t> ErrorNamed(std::string_view name) {
  for (const ErrorInfo& info : kErrors) {
    if (info.name == name) return info.error;
  }
  return std::nullopt;
}

}  // namespace cuda_sim
