#include "framework/kernels/cuda/collective.h"
#include "framework/kernels/cuda/device.cuh"
#include "framework/kernels/cuda/launch.h"

namespace paddle_lite::kernels::gpu {
namespace {

constexpr std::size_t kPackBytes = 16;

// The next two are all that orders one rank's work with another's. The stream extends them to the
// kernels before and after.
__device__ __forceinline__ void StoreRelease(std::uint32_t* word, std::uint32_t value) {
  asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

__device__ __forceinline__ std::uint32_t LoadAcquire(const std::uint32_t* word) {
  std::uint32_t value = 0;
  asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}

template <typename Word>
__device__ __forceinline__ volatile Word& Volatile(Word& word) {
  return word;
}

__device__ __forceinline__ std::uint64_t Nanoseconds() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__device__ __forceinline__ bool Reached(const std::uint32_t* counter, std::uint32_t value) {
  return static_cast<std::int32_t>(LoadAcquire(counter) - value) >= 0;
}

__device__ __forceinline__ void NoteFailed(const SignalPlan& plan) {
  volatile std::uint64_t& slot = Volatile(plan.status->first_failed[plan.number % kFailureSlots]);
  const std::uint64_t first = slot;
  if (first == 0 || first > plan.number) slot = plan.number;
}

// Whether the counter reached `value`. If not, the failure has been recorded.
__device__ __forceinline__ bool Await(const SignalPlan& plan, const std::uint32_t* counter,
                                      std::uint32_t value) {
  if (counter == nullptr || Reached(counter, value)) return true;
  const std::uint64_t start = Nanoseconds();
  const std::uint64_t host_start = Volatile(plan.status->host_time_ns);
  // A rank may signal and then leave, so the counter gets one more look after a reason to stop.
  bool stopped = false;
  bool late = false;
  while (!Reached(counter, value)) {
    if (stopped || late) {
      if (Volatile(plan.status->failure) == 0) {
        Volatile(plan.status->failure) = plan.label | threadIdx.x | (stopped ? 0 : kTimedOut);
      }
      NoteFailed(plan);
      return false;
    }
    stopped = Volatile(plan.status->stop[threadIdx.x]) != 0;
    late = static_cast<std::int64_t>(Nanoseconds() - start) >
               static_cast<std::int64_t>(plan.timeout_ns) &&
           Volatile(plan.status->host_time_ns) - host_start >= plan.timeout_ns;
    asm volatile("nanosleep.u32 64;");
  }
  return true;
}

// A thread for each rank.
__global__ void __launch_bounds__(kThreads) SignalKernel(const __grid_constant__ SignalPlan plan) {
  if (threadIdx.x >= kMaxRanks) return;
  const SignalStep& step = plan.steps[threadIdx.x];
  if (Volatile(plan.status->failure) != 0) return NoteFailed(plan);
  if (step.set == nullptr) return;
  if (!Await(plan, step.before, plan.before_value)) return;
  StoreRelease(step.set, plan.value);
  Await(plan, step.after, plan.value);
}

// A run of memory as aligned packs, and the bytes on either side of them.
struct Split {
  Split() = default;
  // `skew` has the bits in which the addresses that go with `address` differ from it.
  Split(std::uintptr_t address, std::uintptr_t skew, std::size_t bytes)
      : head(skew % kPackBytes != 0 ? bytes : std::min(bytes, -address % kPackBytes)),
        body((bytes - head) / kPackBytes * kPackBytes),
        edges(bytes - body) {}

  std::size_t Threads(std::size_t width) const {
    return std::max(body / kPackBytes, edges / width);
  }

  // Calls the two with the offsets of this thread's packs, and of its elements of `width` bytes.
  template <typename OnPack, typename OnElement>
  __device__ __forceinline__ void ForEach(std::size_t block, std::size_t blocks, std::size_t width,
                                          OnPack on_pack, OnElement on_element) const {
    const std::size_t thread = block * kThreads + threadIdx.x;
    const std::size_t threads = blocks * kThreads;
#pragma unroll 1
    for (std::size_t at = thread * kPackBytes; at < body; at += threads * kPackBytes) {
      on_pack(head + at);
    }
#pragma unroll 1
    for (std::size_t at = thread * width; at < edges; at += threads * width) {
      on_element(at < head ? at : at + body);
    }
  }

  std::size_t head = 0;
  std::size_t body = 0;
  std::size_t edges = 0;
};

struct ReducePlan {
  const std::byte* sources[kMaxRanks];
  std::byte* out;
  Split split;
  int ranks;
  DType dtype;
  Fold op;
};

template <typename T>
constexpr bool kIsFloating = !std::is_integral_v<T> && !std::is_same_v<T, Bool>;

template <typename T>
__device__ __forceinline__ auto Accumulator(T element) {
  if constexpr (kIsFloating<T>) {
    return Value(element);
  } else if constexpr (std::is_same_v<T, Bool>) {
    return element != Bool{0} ? 1 : 0;
  } else {
    return +element;
  }
}

template <typename Total>
__device__ __forceinline__ Total Add(Total a, Total b) {
  if constexpr (std::is_integral_v<Total>) {
    return static_cast<Total>(ToBits(a) + ToBits(b));
  } else {
    return a + b;
  }
}

// A product, or for integers a bitwise fold.
template <typename Total>
__device__ __forceinline__ Total MultiplyOrMask(Total a, Total b, Fold op) {
  if constexpr (std::is_integral_v<Total>) {
    if (op == Fold::kProduct) return static_cast<Total>(ToBits(a) * ToBits(b));
    if (op == Fold::kAnd) return a & b;
    return op == Fold::kOr ? a | b : a ^ b;
  } else {
    return a * b;
  }
}

template <typename T, int N>
__device__ __forceinline__ void ReduceAt(const ReducePlan& plan, std::size_t at) {
  using Unit = Pack<T, N>;
  decltype(Accumulator(T{})) totals[N];
  const Unit first = *reinterpret_cast<const Unit*>(plan.sources[0] + at);
#pragma unroll
  for (int i = 0; i < N; ++i) totals[i] = Accumulator(first.Get(i));
#pragma unroll 1
  for (int rank = 1; rank < plan.ranks; ++rank) {
    const Unit unit = *reinterpret_cast<const Unit*>(plan.sources[rank] + at);
    if (plan.op == Fold::kSum || plan.op == Fold::kAverage) {
#pragma unroll
      for (int i = 0; i < N; ++i) totals[i] = Add(totals[i], Accumulator(unit.Get(i)));
    } else if (plan.op != Fold::kMin && plan.op != Fold::kMax) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        totals[i] = MultiplyOrMask(totals[i], Accumulator(unit.Get(i)), plan.op);
      }
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const auto next = Accumulator(unit.Get(i));
        bool wins = plan.op == Fold::kMin ? next < totals[i] : next > totals[i];
        if constexpr (kIsFloating<T>) wins |= isnan(next);
        totals[i] = wins ? next : totals[i];
      }
    }
  }
  if (kIsFloating<T> && plan.op == Fold::kAverage) {
#pragma unroll
    for (int i = 0; i < N; ++i) totals[i] /= plan.ranks;
  }
  Unit result = {};
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if constexpr (kIsFloating<T> && sizeof(T) < 4) {
      result.Put(i, Narrow<T>(totals[i]));
    } else {
      result.Put(i, Convert<T>(totals[i]));
    }
  }
  *reinterpret_cast<Unit*>(plan.out + at) = result;
}

// Without the 4, ptxas spills registers on Blackwell to fit more blocks than that.
__global__ void __launch_bounds__(kThreads, 4)
    ReduceKernel(const __grid_constant__ ReducePlan plan) {
  VisitDType(plan.dtype, [&](auto element) {
    using T = decltype(element);
    plan.split.ForEach(
        blockIdx.x, gridDim.x, sizeof(T),
        [&](std::size_t at) { ReduceAt<T, kPackBytes / sizeof(T)>(plan, at); },
        [&](std::size_t at) { ReduceAt<T, 1>(plan, at); });
  });
}

struct CopyPlan {
  struct Part {
    std::byte* to;
    const std::byte* from;
    Split split;
  };
  Part parts[kMaxRanks];
  unsigned count;
  bool words;  // Every address and size is a multiple of 4.
};

// Neighbouring blocks take different pieces, so that all the links are busy at once.
__global__ void __launch_bounds__(kThreads) PiecesKernel(const __grid_constant__ CopyPlan plan) {
  const CopyPlan::Part& part = plan.parts[blockIdx.x % plan.count];
  const auto move = [&](auto unit, std::size_t at) {
    using Unit = decltype(unit);
    *reinterpret_cast<Unit*>(part.to + at) = *reinterpret_cast<const Unit*>(part.from + at);
  };
  part.split.ForEach(
      blockIdx.x / plan.count, gridDim.x / plan.count, plan.words ? 4 : 1,
      [&](std::size_t at) { move(uint4{}, at); },
      [&](std::size_t at) {
        if (plan.words) {
          move(std::uint32_t{}, at);
        } else {
          move(std::uint8_t{}, at);
        }
      });
}

std::uintptr_t Address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

unsigned BlocksFor(std::size_t threads, const Stream& stream) {
  return GridSize(static_cast<std::int64_t>((threads + kThreads - 1) / kThreads), stream);
}

}  // namespace

void Signal(const SignalPlan& plan, const Stream& stream) { Launch(SignalKernel, 1, stream, plan); }

void ReduceSources(std::byte* out, std::span<const std::byte* const> sources, std::int64_t count,
                   DType dtype, Fold op, const Stream& stream) {
  if (count == 0) return;
  ReducePlan plan = {};
  std::uintptr_t skew = 0;
  for (const std::byte* source : sources) {
    plan.sources[plan.ranks++] = source;
    skew |= Address(source) ^ Address(out);
  }
  plan.out = out;
  plan.split = Split(Address(out), skew, count * SizeOf(dtype));
  plan.dtype = dtype;
  plan.op = op;
  Launch(ReduceKernel, BlocksFor(plan.split.Threads(SizeOf(dtype)), stream), stream, plan);
}

void CopyPieces(std::span<const Piece> pieces, const Stream& stream) {
  CopyPlan plan = {};
  plan.words = true;
  std::size_t threads = 0;
  for (const auto& [to, from, bytes] : pieces) {
    if (bytes == 0 || to == from) continue;
    const Split split(Address(to), Address(to) ^ Address(from), bytes);
    plan.parts[plan.count++] = {to, from, split};
    plan.words &= (Address(to) | Address(from) | bytes) % 4 == 0;
    threads = std::max(threads, split.Threads(1));
  }
  if (plan.count == 0) return;
  const unsigned each = (BlocksFor(threads * plan.count, stream) + plan.count - 1) / plan.count;
  Launch(PiecesKernel, each * plan.count, stream, plan);
}

void LoadCollectiveKernels(int device) {
  const cuda::DeviceScope scope(device);
  for (const void* kernel :
       {reinterpret_cast<const void*>(SignalKernel), reinterpret_cast<const void*>(ReduceKernel),
        reinterpret_cast<const void*>(PiecesKernel)}) {
    cudaFuncAttributes attributes = {};
    cuda::Check(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes", device);
  }
}

}  // namespace paddle_lite::kernels::gpu
