#ifndef PADDLE_LITE_TESTS_CUDA_SIM_PLANTED_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_PLANTED_H_

#include <cuda_runtime_api.h>

// Small kernels for testing the simulator. Each has a bug, which `fixed` corrects.
namespace cuda_sim::planted {

// out[i] = in[i] + 1, for `count` elements. The bug lets one more thread through.
void Increment(const int* in, int* out, int count, bool fixed, cudaStream_t stream = nullptr);

// Sums in[1] to in[4]. The bug loads them as one vector.
void SumFour(const int* in, int* out, bool fixed);

enum class Bug { kNone, kNoFirstBarrier, kNoSecondBarrier, kDivergentBarrier, kOverrun };

// Reverses each of two rows of 64 through shared memory.
void Reverse(const int* in, int* out, Bug bug);

// out[i] = in[i ^ 1] in a block of 48 threads. The bug names a whole second warp in the mask.
void SwapPairs(const int* in, int* out, bool fixed);

// Writes each thread's linear position in the grid there.
void Number(int* out, dim3 grid, dim3 block);

// With one thread, adds up the float at a multicast address and stores the sum to all. The bug
// leaves out the alias fences. Before sm_90 it does nothing.
void SumToAll(float* multicast, bool fixed);

// Uses an instruction that the simulator lacks.
void CountEvent();

}  // namespace cuda_sim::planted

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_PLANTED_H_
