// The device kernels. Each queues on `stream`, whose device holds the operands, and returns without
// waiting. no_kernels.cc stands in for them in a build without CUDA.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "framework/kernels/gemm.h"
#include "framework/kernels/indexed.h"
#include "framework/kernels/partial_norm.h"
#include "framework/kernels/scaled_sum.h"
#include "framework/kernels/strided.h"
#include "platform/stream.h"

namespace paddle_lite::kernels::gpu {

// Source and destination do not overlap, and CanCast allows their dtypes.
void Copy(const CopyPlan& plan, const Stream& stream);

// An index out of range goes to `report`. As the source's it gives zeros, and as the destination's
// it is skipped. Where the destination's indices repeat, each element is from any of their slices.
void Copy(const IndexedCopy& copy, BadIndexReport report, const Stream& stream);

// Moves what `found` has, if anything, to `report`.
void ForwardBadIndex(BadIndex* found, BadIndexReport report, const Stream& stream);

// An upload that a graph can hold, since the values travel as kernels' parameters.
void WriteWords(std::uint64_t* dst, std::span<const std::uint64_t> values, const Stream& stream);

// Sets each element to the low bytes of `bits`. A wider element has zeros above them.
void Fill(const Elements& elements, std::uint64_t bits, const Stream& stream);

// Writes the norm of all the floating or complex `tensors`, which may be none, to `*norm` on the
// device. The same input gives the same bits.
void Norm(std::span<const Elements> tensors, double p, float* norm, const Stream& stream);

// The same, left unfinished.
void Norm(std::span<const Elements> tensors, double p, PartialNorm* part, const Stream& stream);

// Writes the combination of `ranks` to `*total`, which may be among them, and its norm to `*norm`.
void CombineRanks(const RankNorm* ranks, int count, double p, RankNorm* total, float* norm,
                  const Stream& stream);

// Multiplies the tensors, which do not overlap, by ClipFactor(*norm, max_norm): float64 and
// complex128 in double, and the rest in float.
void Clip(std::span<const Elements> tensors, const float* norm, double max_norm,
          const Stream& stream);
// The same in two steps, of which only this first one needs memory. The result queues the kernel.
std::function<void()> PrepareClip(std::span<const Elements> tensors, const float* norm,
                                  double max_norm, const Stream& stream);

void Matmul(const Gemm& gemm, const Stream& stream);

void Sum(const ScaledSum& sum, const Stream& stream);

}  // namespace paddle_lite::kernels::gpu
