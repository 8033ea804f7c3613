#include "tests/cuda_sim/planted.h"

namespace cuda_sim::planted {
namespace {

__global__ void IncrementKernel(const int* in, int* out, unsigned end) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < end) out[i] = in[i] + 1;
}

__global__ void SumFourKernel(const int* in, int* out) { *out = in[0] + in[1] + in[2] + in[3]; }

__global__ void SumVectorKernel(const int* in, int* out) {
  const int4 four = *reinterpret_cast<const int4*>(in);
  *out = four.x + four.y + four.z + four.w;
}

__global__ void ReverseKernel(const int* in, int* out, Bug bug) {
  __shared__ int row[64];
  for (unsigned i = threadIdx.x; i < 128; i += 64) {
    row[threadIdx.x + (bug == Bug::kOverrun ? 1 : 0)] = in[i];
    const bool skips = bug == Bug::kDivergentBarrier && threadIdx.x == 5;
    if (bug != Bug::kNoFirstBarrier && !skips) __syncthreads();
    if (!skips) out[i] = row[63 - threadIdx.x];
    if (bug != Bug::kNoSecondBarrier) __syncthreads();
  }
}

__global__ void SwapPairsKernel(const int* in, int* out, unsigned second_mask) {
  out[threadIdx.x] = __shfl_xor_sync(threadIdx.x < 32 ? ~0U : second_mask, in[threadIdx.x], 1);
}

__global__ void NumberKernel(int* out) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned i =
      ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[i] = static_cast<int>(i);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
__global__ void SumToAllKernel([[maybe_unused]] float* multicast, [[maybe_unused]] bool fenced) {
#if __CUDA_ARCH__ >= 900
  float sum = 0;
  if (fenced) asm volatile("fence.proxy.alias;" ::: "memory");
  asm volatile("multimem.ld_reduce.relaxed.sys.global.add.f32 %0, [%1];"
               : "=f"(sum)
               : "l"(multicast)
               : "memory");
  asm volatile("multimem.st.relaxed.sys.global.f32 [%0], %1;"
               :
               : "l"(multicast), "f"(sum)
               : "memory");
  if (fenced) asm volatile("fence.proxy.alias;" ::: "memory");
#endif
}

__global__ void CountEventKernel() { asm volatile("pmevent 1;"); }

}  // namespace

void Increment(const int* in, int* out, int count, bool fixed, cudaStream_t stream) {
  IncrementKernel<<<count / 64 + 1, 64, 0, stream>>>(in, out, fixed ? count : count + 1);
}

void SumFour(const int* in, int* out, bool fixed) {
  const auto kernel = fixed ? SumFourKernel : SumVectorKernel;
  kernel<<<1, 1>>>(in + 1, out);
}

void Reverse(const int* in, int* out, Bug bug) { ReverseKernel<<<1, 64>>>(in, out, bug); }

void SwapPairs(const int* in, int* out, bool fixed) {
  SwapPairsKernel<<<1, 48>>>(in, out, fixed ? 0xFFFF : ~0U);
}

void Number(int* out, dim3 grid, dim3 block) { NumberKernel<<<grid, block>>>(out); }

void SumToAll(float* multicast, bool fixed) { SumToAllKernel<<<1, 1>>>(multicast, fixed); }

void CountEvent() { CountEventKernel<<<1, 1>>>(); }

}  // namespace cuda_sim::planted
