// cudaLaunchKernel, and the calls that nvcc generates to register kernels and to expand <<<>>>.
#include <cuda_runtime_api.h>

#include <cstring>

#include "tests/cuda_sim/device_view.h"
#include "tests/cuda_sim/ptx/interpreter.h"
#include "tests/cuda_sim/runtime.h"

namespace cuda_sim {
namespace {

constexpr std::size_t kMaxSharedBytes = 48 << 10;
constexpr std::size_t kMaxParameterBytes = 4 << 10;

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes;
  cudaStream_t stream;
};

// A stack, because the arguments of a launch may launch.
thread_local std::vector<Configuration> configurations;

bool Within(dim3 size, dim3 most) {
  return size.x >= 1 && size.y >= 1 && size.z >= 1 && size.x <= most.x && size.y <= most.y &&
         size.z <= most.z;
}

cudaError_t Launch(const void* stub, const Configuration& launch, void** arguments) {
  return Call("cudaLaunchKernel", Needs::kContext, [&](Runtime& runtime) {
    Stream& stream = runtime.GetStream(launch.stream);
    Require(stream.device == ThisThread().device, cudaErrorInvalidResourceHandle,
            "the stream is not on the current device");
    const KernelRegistry::Loaded& kernel = runtime.kernels.Load(stub, runtime.config.removed_fence);
    const ptx::Program& program = kernel.program;
    const dim3 block = launch.block;
    Require(Within(launch.grid, dim3(INT32_MAX, 65535, 65535)) &&
                Within(block, dim3(1024, 1024, 64)) &&
                std::uint64_t{block.x} * block.y * block.z <= program.max_threads,
            cudaErrorInvalidValue, "the grid or the block is empty or too large");
    Require(launch.shared_bytes <= kMaxSharedBytes &&
                program.shared_bytes <= kMaxSharedBytes - launch.shared_bytes,
            cudaErrorInvalidValue, "the block needs more than 48 KiB of shared memory");
    Require(program.parameter_bytes <= kMaxParameterBytes, cudaErrorInvalidValue,
            "the parameters take more than 4 KiB");

    std::vector<std::byte> parameters(program.parameter_bytes);
    for (const auto& [offset, size] : program.parameters) {
      std::memcpy(&parameters[offset], Out(arguments++), size);
    }
    const auto turn = ptx::Start(program, launch.grid, launch.block, std::move(parameters));
    if (program.takes_turns) {
      DeviceView::SubmitTurns(runtime, stream, kernel.name.c_str(), turn);
    } else {
      DeviceView::Submit(runtime, stream, kernel.name.c_str(), turn);
    }
    runtime.kernels.CountLaunch(stub);
  });
}

}  // namespace

extern "C" {

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return Launch(stub, {grid, block, shared_bytes, stream}, arguments);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
  return Call(__func__, Needs::kContext, [&](Runtime& runtime) {
    const ptx::Program& program = runtime.kernels.Load(stub, runtime.config.removed_fence).program;
    Out(attributes) = {.sharedSizeBytes = program.shared_bytes,
                       .maxThreadsPerBlock = static_cast<int>(program.max_threads),
                       .ptxVersion = program.architecture};
  });
}

void** __cudaRegisterFatBinary(void* wrapper) {
  const Lock lock;
  return Runtime::Get().kernels.AddBinary(wrapper);
}

void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}

void __cudaUnregisterFatBinary(void** binary) {
  const Lock lock;
  Runtime::Get().kernels.RemoveBinary(binary);
}

void __cudaRegisterFunction(void** binary, const char* stub, char* /*device_function*/,
                            const char* symbol, int /*thread_limit*/, uint3* /*thread*/,
                            uint3* /*block*/, dim3* /*block_size*/, dim3* /*grid_size*/,
                            int* /*warp_size*/) {
  const Lock lock;
  Runtime::Get().kernels.AddKernel(binary, stub, symbol);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  if (configurations.empty()) return cudaErrorMissingConfiguration;
  const Configuration last = configurations.back();
  configurations.pop_back();
  *grid = last.grid;
  *block = last.block;
  *shared_bytes = last.shared_bytes;
  *stream = last.stream;
  return cudaSuccess;
}

// A kernel's handle is its stub.
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(stub));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return Launch(kernel, {grid, block, shared_bytes, stream}, arguments);
}

}  // extern "C"
}  // namespace cuda_sim
