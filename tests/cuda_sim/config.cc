#include "tests/cuda_sim/config.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <stdexcept>

#include "tests/cuda_sim/errors.h"

namespace cuda_sim {
namespace {

constexpr std::string_view kCalls[] = {
    "cuDeviceGetAttribute",
    "cuDevicePrimaryCtxGetState",
    "cuMemAddressFree",
    "cuMemAddressReserve",
    "cuMemCreate",
    "cuMemExportToShareableHandle",
    "cuMemGetAccess",
    "cuMemGetAllocationGranularity",
    "cuMemImportFromShareableHandle",
    "cuMemMap",
    "cuMemRelease",
    "cuMemSetAccess",
    "cuMemUnmap",
    "cuMulticastAddDevice",
    "cuMulticastBindMem",
    "cuMulticastCreate",
    "cuMulticastGetGranularity",
    "cuMulticastUnbind",
    "cublasCreate_v2",
    "cublasDestroy_v2",
    "cublasGemmStridedBatchedEx",
    "cublasGetPointerMode_v2",
    "cublasGetStream_v2",
    "cublasSetMathMode",
    "cublasSetPointerMode_v2",
    "cublasSetStream_v2",
    "cublasSetWorkspace_v2",
    "cudaDeviceCanAccessPeer",
    "cudaDeviceEnablePeerAccess",
    "cudaDeviceGetDefaultMemPool",
    "cudaDeviceSynchronize",
    "cudaEventCreateWithFlags",
    "cudaEventDestroy",
    "cudaEventQuery",
    "cudaEventRecord",
    "cudaEventSynchronize",
    "cudaFree",
    "cudaFreeAsync",
    "cudaFreeHost",
    "cudaFuncGetAttributes",
    "cudaGetDevice",
    "cudaGetDeviceCount",
    "cudaGetDeviceProperties",
    "cudaGetDriverEntryPointByVersion",
    "cudaGetErrorName",
    "cudaGetErrorString",
    "cudaGetLastError",
    "cudaGraphDestroy",
    "cudaGraphExecDestroy",
    "cudaGraphInstantiate",
    "cudaGraphLaunch",
    "cudaHostAlloc",
    "cudaHostGetDevicePointer",
    "cudaHostRegister",
    "cudaHostUnregister",
    "cudaIpcCloseMemHandle",
    "cudaIpcGetMemHandle",
    "cudaIpcOpenMemHandle",
    "cudaLaunchHostFunc",
    "cudaLaunchKernel",
    "cudaMalloc",
    "cudaMallocAsync",
    "cudaMemGetInfo",
    "cudaMemPoolSetAttribute",
    "cudaMemcpy",
    "cudaMemcpyAsync",
    "cudaMemcpyPeerAsync",
    "cudaMemset",
    "cudaMemsetAsync",
    "cudaPeekAtLastError",
    "cudaPointerGetAttributes",
    "cudaSetDevice",
    "cudaStreamBeginCapture",
    "cudaStreamCreate",
    "cudaStreamCreateWithFlags",
    "cudaStreamDestroy",
    "cudaStreamEndCapture",
    "cudaStreamGetDevice",
    "cudaStreamGetId",
    "cudaStreamIsCapturing",
    "cudaStreamQuery",
    "cudaStreamSynchronize",
    "cudaStreamWaitEvent",
    "cudaThreadExchangeStreamCaptureMode",
};

constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

std::int64_t ParseNumber(std::string_view what, std::string_view text, std::int64_t low,
                         std::int64_t high) {
  std::int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc() && stop == end && value >= low && value <= high) return value;
  throw std::invalid_argument(std::string(what) + " takes a whole number from " +
                              std::to_string(low) +
                              (high == kUnbounded ? " up" : " to " + std::to_string(high)) +
                              ", not '" + std::string(text) + "'");
}

Fault ParseFault(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, ':');
  if (parts.size() != 2 && parts.size() != 3) {
    throw std::invalid_argument("--fail takes CALL:N[:ERROR], such as cudaMalloc:3, not '" +
                                std::string(text) + "'");
  }
  CheckCallName(parts[0]);
  Fault fault{std::string(parts[0]), ParseNumber("N in --fail", parts[1], 1, kUnbounded)};
  if (parts.size() == 3) {
    const std::optional<cudaError_t> named = ErrorNamed(parts[2]);
    fault.error = named && *named != cudaSuccess
                      ? *named
                      : static_cast<cudaError_t>(ParseNumber(
                            "ERROR in --fail, unless it is a name such as cudaErrorInvalidValue,",
                            parts[2], 1, cudaErrorUnknown));
  } else if (fault.call == "cudaMalloc" || fault.call == "cudaHostAlloc" ||
             fault.call == "cuMemCreate" || fault.call == "cuMemAddressReserve") {
    fault.error = cudaErrorMemoryAllocation;
  }
  return fault;
}

Fence ParseFence(std::string_view text) {
  if (text == "release") return Fence::kRelease;
  if (text == "acquire") return Fence::kAcquire;
  if (text == "first_alias") return Fence::kFirstAlias;
  if (text == "last_alias") return Fence::kLastAlias;
  throw std::invalid_argument(
      "--remove_fence takes release, acquire, first_alias or last_alias, not '" +
      std::string(text) + "'");
}

}  // namespace

void ApplyOption(std::string_view option, Config& config) {
  const std::string_view name = option.substr(0, option.find('='));
  const std::string_view value = option.substr(std::min(name.size() + 1, option.size()));
  if (name == "--devices") {
    config.devices = static_cast<int>(ParseNumber(name, value, 0, kMaxDevices));
  } else if (name == "--memory_mb") {
    config.device_bytes = static_cast<std::size_t>(ParseNumber(name, value, 1, 256 << 10)) << 20;
  } else if (name == "--seed") {
    config.seed = ParseNumber(name, value, 0, kUnbounded);
  } else if (name == "--fail") {
    config.faults.push_back(ParseFault(value));
  } else if (option == "--no_peer_access") {
    config.peer_access = false;
  } else if (option == "--no_virtual_memory") {
    config.virtual_memory = false;
  } else if (option == "--no_multicast") {
    config.multicast = false;
  } else if (name == "--remove_fence") {
    config.removed_fence = ParseFence(value);
  } else if (option == "--verbose") {
    config.verbose = true;
  } else {
    throw std::invalid_argument("unknown option '" + std::string(option) + "'");
  }
}

void CheckCallName(std::string_view call) {
  if (call == "*" || std::ranges::find(kCalls, call) != std::end(kCalls)) return;
  std::string message = "the simulator has no call '" + std::string(call) + "'; it has";
  for (const std::string_view known : kCalls) message.append(" ").append(known);
  throw std::invalid_argument(message);
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    if (!piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
  }
  return pieces;
}

}  // namespace cuda_sim
