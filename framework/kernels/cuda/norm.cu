// One launch reduces all the tensors to a PartialNorm for each block, and a second combines those.
// Both go in a fixed order, so the same input on the same device gives the same bits.
#include <algorithm>
#include <cfloat>
#include <optional>
#include <vector>

#include "framework/kernels/cuda/kernels.h"
#include "framework/kernels/cuda/segments.cuh"

namespace paddle_lite::kernels::gpu {
namespace {

// Note [Groups]: consumer GPUs run float64 at 1/64 of float32, too slow to convert and add every
// element. So a few elements are summed in float, as a tree, and only their total in double. That
// rounds the norm by at most 2 x 2^-24, and the float result once more: 1.8e-7 in all.

template <int N>
__device__ __forceinline__ float TreeSum(const float* values) {
  if constexpr (N == 1) {
    return values[0];
  } else {
    return TreeSum<N / 2>(values) + TreeSum<N / 2>(values + N / 2);
  }
}

struct SumOfMagnitudes {
  static constexpr double kP = 1;
  static constexpr int kGroup = 4;

  template <int N>
  __device__ __forceinline__ void Add(const float (&magnitudes)[N]) {
    sum += TreeSum<N>(magnitudes);  // If this overflows, so does the norm.
  }
  __device__ void Add(double magnitude) { sum += magnitude; }
  __device__ double Total() const { return sum; }

  double sum = 0;
};

struct SumOfSquares {
  static constexpr double kP = 2;
  static constexpr int kGroup = 8;

  template <int N>
  __device__ __forceinline__ void Add(const float (&magnitudes)[N]) {
    float squares[N];
#pragma unroll
    for (int i = 0; i < N; ++i) squares[i] = magnitudes[i] * magnitudes[i];
    const float total = TreeSum<N>(squares);
    if (total >= 0x1p-100F && total <= FLT_MAX) {
      sum += total;
    } else if (TreeSum<N>(magnitudes) != 0) {  // The squares left float's range.
#pragma unroll
      for (int i = 0; i < N; ++i) Add(magnitudes[i]);
    }
  }
  __device__ void Add(double magnitude) { sum += magnitude * magnitude; }
  __device__ double Total() const { return sum; }

  double sum = 0;
};

// Magnitudes order as their bits do, with NaN above infinity.
struct Largest {
  static constexpr double kP = kInfinity;
  static constexpr int kGroup = 4;

  template <int N>
  __device__ __forceinline__ void Add(const float (&magnitudes)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) bits = max(bits, ToBits(magnitudes[i]));
  }
  // Rounding keeps the order, and the norm ends as a float anyway.
  __device__ void Add(double magnitude) { bits = max(bits, ToBits(static_cast<float>(magnitude))); }
  __device__ double Total() const { return FromBits<float>(bits); }

  std::uint32_t bits = 0;
};

// The first thread gets the combination of the whole block's parts.
__device__ __forceinline__ PartialNorm CombineBlock(PartialNorm part, double p) {
  __shared__ double scales[kWarps];
  __shared__ double sums[kWarps];
  const auto combine_lanes = [&](int lanes) {
#pragma unroll 1
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      const PartialNorm other = {__shfl_xor_sync(~0U, part.scale, distance),
                                 __shfl_xor_sync(~0U, part.sum, distance)};
      part = Combine(part, other, p);
    }
  };
  combine_lanes(kWarpSize);
  if (threadIdx.x % kWarpSize == 0) {
    scales[threadIdx.x / kWarpSize] = part.scale;
    sums[threadIdx.x / kWarpSize] = part.sum;
  }
  __syncthreads();
  if (threadIdx.x < kWarpSize) {
    part = {scales[threadIdx.x % kWarps], sums[threadIdx.x % kWarps]};
    combine_lanes(kWarps);
  }
  return part;
}

template <typename Reducer>
__global__ void __launch_bounds__(kThreads)
    ReduceKernel(const __grid_constant__ SegmentTable table, PartialNorm* parts) {
  Reducer reducer;
  ForEachShare(table, [&](const ThreadShare& share) {
    share.VisitUnit([&](auto element, auto unit) {
      constexpr int kPerUnit = sizeof(unit) / sizeof(element);
      constexpr int kElements = kUnitsPerThread * kPerUnit;
      constexpr int kGroup = kElements < Reducer::kGroup ? kElements : Reducer::kGroup;
      decltype(unit) units[kUnitsPerThread];
      share.Load(units);
      const auto at = [&](int i) { return Value(units[i / kPerUnit].Get(i % kPerUnit)); };
      if constexpr (std::is_same_v<decltype(element), double>) {
#pragma unroll
        for (int i = 0; i < kElements; ++i) reducer.Add(fabs(at(i)));
      } else {
#pragma unroll
        for (int first = 0; first < kElements; first += kGroup) {
          float magnitudes[kGroup];
#pragma unroll
          for (int i = 0; i < kGroup; ++i) magnitudes[i] = fabsf(at(first + i));
          reducer.Add(magnitudes);
        }
      }
    });
  });
  const PartialNorm part = CombineBlock({0, reducer.Total()}, Reducer::kP);
  if (threadIdx.x == 0) parts[blockIdx.x] = part;
}

// Any other p. The root multiplies a power's error by 1 / p, so the powers need double, and it is
// they that take the time, not the loads.
__global__ void __launch_bounds__(kThreads)
    ReducePowersKernel(const __grid_constant__ SegmentTable table, double p, PartialNorm* parts) {
  PartialNorm part;
  ForEachShare(table, [&](const ThreadShare& share) {
#pragma unroll
    for (int i = 0; i < kUnitsPerThread; ++i) {
      if (i >= share.count) break;
      const double magnitude = fabs(VisitFloating(share.dtype, [&](auto element) -> double {
        return Value(*share.At<decltype(element)>(i));
      }));
      if (magnitude == 0) continue;
      const bool finite = magnitude < kInfinity;
      part = Combine(part, {finite ? magnitude : 1, finite ? 1 : magnitude}, p);
    }
  });
  part = CombineBlock(part, p);
  if (threadIdx.x == 0) parts[blockIdx.x] = part;
}

// Complex tensors, for any p.
__global__ void __launch_bounds__(kThreads)
    ReduceModuliKernel(const __grid_constant__ SegmentTable table, double p, PartialNorm* parts) {
  const bool is_scaled = p != 1 && p != 2 && p != kInfinity;
  PartialNorm part;
  ForEachShare(table, [&](const ThreadShare& share) {
#pragma unroll
    for (int i = 0; i < kUnitsPerThread; ++i) {
      if (i >= share.count) break;
      const double modulus = VisitComplex(share.dtype, [&](auto element) {
        const auto pair = *share.At<Pack<decltype(element.real), 2>>(i);
        return Modulus(pair.Get(0), pair.Get(1));
      });
      if (modulus == 0) continue;
      const bool scales = is_scaled && modulus < kInfinity;
      part = Combine(part, {scales ? modulus : 1, scales ? 1 : modulus}, p);
    }
  });
  part = CombineBlock(part, p);
  if (threadIdx.x == 0) parts[blockIdx.x] = part;
}

// One block. It writes `total` if there is one, and otherwise `norm`.
__global__ void __launch_bounds__(kThreads)
    FinishKernel(const PartialNorm* parts, unsigned count, double p, PartialNorm* total,
                 float* norm) {
  PartialNorm part;
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < count; i += kThreads) part = Combine(part, parts[i], p);
  part = CombineBlock(part, p);
  if (threadIdx.x != 0) return;
  if (total != nullptr) {
    *total = part;
  } else {
    *norm = FinishNorm(part, p);
  }
}

__global__ void __launch_bounds__(kThreads)
    CombineRanksKernel(const RankNorm* ranks, int count, double p, RankNorm* total, float* norm) {
  if (threadIdx.x != 0) return;
  const RankNorm all = Combine(ranks, count, p);
  *total = all;
  *norm = FinishNorm(all, p);
}

// Returns PartialNorms that together cover the tensors, of which there is at least one. Those of
// `by_part` count each part of a complex element by itself, and those of `by_modulus` are complex.
memory::Allocation Reduce(std::span<const Elements> by_part, std::span<const Elements> by_modulus,
                          double p, const Stream& stream) {
  const auto kernel = p == 1           ? ReduceKernel<SumOfMagnitudes>
                      : p == 2         ? ReduceKernel<SumOfSquares>
                      : p == kInfinity ? ReduceKernel<Largest>
                                       : nullptr;
  const Units units = kernel != nullptr ? Units::kPacksWherePossible : Units::kElements;
  const SegmentWork work = by_part.empty() ? SegmentWork() : PlanSegments(by_part, units, stream);
  std::optional<SegmentWork> moduli;
  if (!by_modulus.empty()) moduli = PlanSegments(by_modulus, Units::kElements, stream);
  const unsigned blocks = work.blocks + (moduli ? moduli->blocks : 0);
  memory::Allocation result = memory::Alloc(stream.place(), blocks * sizeof(PartialNorm), stream);
  auto* parts = static_cast<PartialNorm*>(result.ptr());
  if (moduli) {
    Launch(ReduceModuliKernel, moduli->blocks, stream, moduli->table, p, parts + work.blocks);
  }
  if (by_part.empty()) return result;
  if (kernel != nullptr) {
    Launch(kernel, work.blocks, stream, work.table, parts);
  } else {
    Launch(ReducePowersKernel, work.blocks, stream, work.table, p, parts);
  }
  return result;
}

memory::Allocation Reduce(std::span<const Elements> tensors, double p, const Stream& stream) {
  const auto is_complex = [](const Elements& tensor) { return IsComplex(tensor.dtype); };
  // The square of a modulus is the sum of its parts' squares.
  if (p == 2 || std::none_of(tensors.begin(), tensors.end(), is_complex)) {
    return Reduce(tensors, {}, p, stream);
  }
  std::vector<Elements> real;
  std::vector<Elements> complex;
  for (const Elements& tensor : tensors) (is_complex(tensor) ? complex : real).push_back(tensor);
  return Reduce(real, complex, p, stream);
}

void ReduceAndFinish(std::span<const Elements> tensors, double p, PartialNorm* total, float* norm,
                     const Stream& stream) {
  if (tensors.empty()) return Launch(FinishKernel, 1, stream, nullptr, 0, p, total, norm);
  const memory::Allocation parts = Reduce(tensors, p, stream);
  Launch(FinishKernel, 1, stream, static_cast<const PartialNorm*>(parts.ptr()),
         static_cast<unsigned>(parts.size() / sizeof(PartialNorm)), p, total, norm);
}

}  // namespace

void Norm(std::span<const Elements> tensors, double p, float* norm, const Stream& stream) {
  ReduceAndFinish(tensors, p, nullptr, norm, stream);
}

void Norm(std::span<const Elements> tensors, double p, PartialNorm* part, const Stream& stream) {
  ReduceAndFinish(tensors, p, part, nullptr, stream);
}

void CombineRanks(const RankNorm* ranks, int count, double p, RankNorm* total, float* norm,
                  const Stream& stream) {
  Launch(CombineRanksKernel, 1, stream, ranks, count, p, total, norm);
}

}  // namespace paddle_lite::kernels::gpu
