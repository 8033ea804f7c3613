// Copies, casts and fills: one kernel that walks any strides, in the widest units that they allow.
#include <algorithm>
#include <cstring>

#include "framework/kernels/cuda/indexer.cuh"
#include "framework/kernels/cuda/kernels.h"
#include "framework/kernels/cuda/launch.h"
#include "framework/kernels/cuda/movers.cuh"
#include "framework/kernels/cuda/transpose.h"
#include "framework/kernels/cuda/units.cuh"
#include "platform/internal.h"

namespace paddle_lite::kernels::gpu {
namespace {

// Fewer elements than this move faster in narrow units than in a second launch for the edges.
constexpr std::int64_t kLeastSplit = 1 << 16;
// A smaller matrix would leave most of a tile idle, and is served from the cache anyway.
constexpr std::int64_t kLeastTiled = 1024;

template <typename Mover, typename Index>
__global__ void __launch_bounds__(kThreads)
    MoveKernel(std::byte* __restrict__ dst, const std::byte* __restrict__ src,
               const __grid_constant__ Indexer<Index> indexer, const Mover mover) {
  constexpr int kUnroll = Mover::kUnroll;
  constexpr Index kPerBlock = kUnroll * kThreads;
  for (Index first = blockIdx.x * kPerBlock + threadIdx.x; first < indexer.count;
       first += gridDim.x * kPerBlock) {
    Index to[kUnroll];
    Index from[kUnroll];
    indexer.Locate(first, kThreads, to, from);
    typename Mover::Word words[kUnroll] = {};
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      if (first + i * kThreads < indexer.count) words[i] = mover.Load(Advance(src, from[i]));
    }
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      if (first + i * kThreads < indexer.count) mover.Store(Advance(dst, to[i]), words[i]);
    }
  }
}

// `mover` takes `unit` elements of the last dimension at a time.
template <typename Index, typename Mover>
void LaunchMove(const CopyPlan& plan, std::int64_t unit, Mover mover, const Stream& stream) {
  const int last = plan.rank - 1;
  Indexer<Index> indexer;
  indexer.Add(plan.dims[last] / unit, plan.dst_strides[last] * unit * SizeOf(plan.dst_dtype),
              plan.src_strides[last] * unit * SizeOf(plan.src_dtype));
  for (int d = last - 1; d >= 0; --d) indexer.Add(plan, d);
  const auto blocks = DivideUp<std::int64_t>(indexer.count, Mover::kUnroll * kThreads);
  Launch(MoveKernel<Mover, Index>, GridSize(blocks, stream), stream,
         static_cast<std::byte*>(plan.dst), static_cast<const std::byte*>(plan.src), indexer,
         mover);
}

template <typename Mover>
void Move(const CopyPlan& plan, std::int64_t unit, Mover mover, const Stream& stream) {
  if (Fits32Bits(plan)) {
    LaunchMove<std::uint32_t>(plan, unit, mover, stream);
  } else {
    LaunchMove<std::uint64_t>(plan, unit, mover, stream);
  }
}

// Calls run(piece) for pieces that cover the plan. A long dense one gives up its unaligned ends, so
// that the rest moves in wide units, and goes a GiB at a time, so that it needs only 32 bits.
template <typename Run>
void ForEachPiece(const CopyPlan& plan, Run run) {
  if (!plan.dense() || plan.numel < kLeastSplit) return run(plan);
  const std::int64_t pack = PackSize(plan);
  const std::int64_t head = -(Address(plan.dst) / SizeOf(plan.dst_dtype)) % pack;
  for (std::int64_t done = 0; done < plan.numel;) {
    const std::int64_t left = plan.numel - done;
    const std::int64_t packs = std::min<std::int64_t>(left / pack, kGiB / 16);
    CopyPlan piece = plan;
    piece.dst = static_cast<std::byte*>(plan.dst) + done * SizeOf(plan.dst_dtype);
    piece.src = static_cast<const std::byte*>(plan.src) + done * SizeOf(plan.src_dtype);
    piece.numel = piece.dims[0] = done < head ? head : packs > 0 ? packs * pack : left;
    run(piece);
    done += piece.numel;
  }
}

void CastPacks(const CopyPlan& plan, const Stream& stream) {
  VisitFitsFloat(plan.dst_dtype, [&](auto to) {
    VisitFitsFloat(plan.src_dtype, [&](auto from) {
      if constexpr (!std::is_same_v<decltype(to), decltype(from)>) {
        using Mover = CastPack<decltype(to), decltype(from)>;
        LaunchMove<std::uint32_t>(plan, Mover::kElements, Mover{}, stream);
      }
    });
  });
}

void CopyPiece(const CopyPlan& plan, const Stream& stream) {
  const std::int64_t unit = WidestUnit(plan);
  if (plan.dst_dtype == plan.src_dtype) {
    VisitUnit(unit * SizeOf(plan.dst_dtype),
              [&](auto type) { Move(plan, unit, MoveBits<decltype(type)>{}, stream); });
  } else if (plan.src_dtype == DType::kComplex64) {
    Move(plan, 1, CastComplex<double, float>{}, stream);
  } else if (plan.src_dtype == DType::kComplex128) {
    Move(plan, 1, CastComplex<float, double>{}, stream);
  } else if (!HasRealArithmetic(plan.dst_dtype) || !HasRealArithmetic(plan.src_dtype)) {
    Move(plan, 1, CastInSteps{plan.dst_dtype, plan.src_dtype}, stream);
  } else if (!FitsFloat(plan.dst_dtype) || !FitsFloat(plan.src_dtype)) {
    Move(plan, 1, CastAny{plan.dst_dtype, plan.src_dtype}, stream);
  } else if (unit == PackSize(plan) && Fits32Bits(plan)) {
    CastPacks(plan, stream);
  } else {
    Move(plan, 1, CastFloat{plan.dst_dtype, plan.src_dtype}, stream);
  }
}

}  // namespace

void Copy(const CopyPlan& plan, const Stream& stream) {
  const int along = TransposedDim(plan);
  if (along >= 0 && plan.dims[along] * plan.dims[plan.rank - 1] >= kLeastTiled &&
      HasElementMover(plan.dst_dtype, plan.src_dtype)) {
    return Transpose(plan, along, stream);
  }
  ForEachPiece(plan, [&](const CopyPlan& piece) { CopyPiece(piece, stream); });
}

void Fill(const Elements& elements, std::uint64_t bits, const Stream& stream) {
  const std::size_t width = SizeOf(elements.dtype);
  std::byte pattern[16] = {};
  for (std::size_t at = 0; at < sizeof(pattern); at += width)
    std::memcpy(pattern + at, &bits, std::min(width, sizeof(bits)));

  // A copy onto itself, whose source FillBits never reads.
  CopyPlan plan = {elements.data,  elements.data, elements.dtype,
                   elements.dtype, elements.rank, elements.numel};
  std::copy_n(elements.dims, elements.rank, plan.dims);
  std::copy_n(elements.strides, elements.rank, plan.dst_strides);
  std::copy_n(elements.strides, elements.rank, plan.src_strides);
  ForEachPiece(plan, [&](const CopyPlan& piece) {
    const std::int64_t unit = WidestUnit(piece);
    VisitUnit(unit * width, [&](auto value) {
      std::memcpy(&value, pattern, sizeof(value));
      Move(piece, unit, FillBits<decltype(value)>{{}, value}, stream);
    });
  });
}

}  // namespace paddle_lite::kernels::gpu
