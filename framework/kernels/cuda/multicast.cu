#include "framework/kernels/cuda/launch.h"
#include "framework/kernels/cuda/multicast.h"

namespace paddle_lite::kernels::gpu {
namespace {

constexpr int kLeastArchitecture = 90;
// The switch does the arithmetic, so a few blocks fill the links and leave the rest of the device.
constexpr std::size_t kMostBlocks = 32;

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900

// A multicast address and a rank's own are two aliases of one memory.
__device__ __forceinline__ void FenceAliases() { asm volatile("fence.proxy.alias;" ::: "memory"); }

// NOLINTBEGIN(bugprone-branch-clone): it does not read the instructions.
__device__ __forceinline__ uint4 SumOfAll(const uint4* from, DType dtype) {
  uint4 sum;
  if (dtype == DType::kFloat32) {
    asm volatile("multimem.ld_reduce.relaxed.sys.global.add.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(sum.x), "=r"(sum.y), "=r"(sum.z), "=r"(sum.w)
                 : "l"(from)
                 : "memory");
  } else if (dtype == DType::kFloat16) {
    asm volatile(
        "multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.f16x2 {%0, %1, %2, %3}, [%4];"
        : "=r"(sum.x), "=r"(sum.y), "=r"(sum.z), "=r"(sum.w)
        : "l"(from)
        : "memory");
  } else {
    asm volatile(
        "multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.bf16x2 {%0, %1, %2, %3}, [%4];"
        : "=r"(sum.x), "=r"(sum.y), "=r"(sum.z), "=r"(sum.w)
        : "l"(from)
        : "memory");
  }
  return sum;
}

__device__ __forceinline__ unsigned SumOfAll(const unsigned* from, DType dtype) {
  unsigned sum = 0;
  if (dtype == DType::kFloat32) {
    asm volatile("multimem.ld_reduce.relaxed.sys.global.add.f32 %0, [%1];"
                 : "=r"(sum)
                 : "l"(from)
                 : "memory");
  } else if (dtype == DType::kFloat16) {
    asm volatile("multimem.ld_reduce.relaxed.sys.global.add.acc::f32.f16x2 %0, [%1];"
                 : "=r"(sum)
                 : "l"(from)
                 : "memory");
  } else {
    asm volatile("multimem.ld_reduce.relaxed.sys.global.add.acc::f32.bf16x2 %0, [%1];"
                 : "=r"(sum)
                 : "l"(from)
                 : "memory");
  }
  return sum;
}
// NOLINTEND(bugprone-branch-clone)

// A store keeps any bits, whatever type it names.
__device__ __forceinline__ void StoreToAll(uint4* to, uint4 value) {
  asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(to), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w)
               : "memory");
}

__device__ __forceinline__ void StoreToAll(unsigned* to, unsigned value) {  // NOLINT(*-non-const-*)
  asm volatile("multimem.st.relaxed.sys.global.f32 [%0], %1;" : : "l"(to), "r"(value) : "memory");
}

// This thread's units of the bytes from `begin` to `end`.
template <typename Unit>
__device__ __forceinline__ void Move(const MulticastPlan& plan, std::size_t begin,
                                     std::size_t end) {
  const std::size_t thread = std::size_t{blockIdx.x} * kThreads + threadIdx.x;
  const std::size_t step = std::size_t{gridDim.x} * kThreads * sizeof(Unit);
#pragma unroll 1
  for (std::size_t at = begin + thread * sizeof(Unit); at < end; at += step) {
    const auto* from = reinterpret_cast<const Unit*>(plan.from + at);
    auto* to = reinterpret_cast<Unit*>(plan.to + at);
    const Unit value = plan.sums ? SumOfAll(from, plan.dtype) : *from;
    if (plan.to_all) {
      StoreToAll(to, value);
    } else {
      *to = value;
    }
  }
}

// The first `vector_bytes` go in vectors.
__global__ void __launch_bounds__(kThreads)
    MulticastKernel(const __grid_constant__ MulticastPlan plan, std::size_t vector_bytes) {
  if (*static_cast<const volatile std::uint64_t*>(&plan.status->failure) != 0) return;
  FenceAliases();
  Move<uint4>(plan, 0, vector_bytes);
  Move<unsigned>(plan, vector_bytes, plan.bytes);
  FenceAliases();
}

#else

// LoadMulticastKernel keeps this from running.
__global__ void __launch_bounds__(kThreads)
    MulticastKernel(const __grid_constant__ MulticastPlan /*plan*/, std::size_t /*vector_bytes*/) {}

#endif

}  // namespace

void Multicast(const MulticastPlan& plan, const Stream& stream) {
  if (plan.bytes == 0) return;
  const bool aligned = (Address(plan.to) | Address(plan.from)) % sizeof(uint4) == 0;
  const std::size_t unit = aligned ? sizeof(uint4) : kMulticastUnit;
  const std::size_t blocks = std::min(kMostBlocks, DivideUp(plan.bytes, unit * kThreads));
  Launch(MulticastKernel, static_cast<unsigned>(blocks), stream, plan,
         aligned ? RoundDown(plan.bytes, unit) : 0);
}

bool LoadMulticastKernel(int device) {
  const cuda::DeviceScope scope(device);
  cudaFuncAttributes attributes = {};
  cuda::Check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(MulticastKernel)),
              "cudaFuncGetAttributes", device);
  return attributes.ptxVersion >= kLeastArchitecture;
}

}  // namespace paddle_lite::kernels::gpu
