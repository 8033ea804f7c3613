// Copies by index: a thread takes one unit of one slice at a time.
#include <cstdlib>

#include "framework/kernels/cuda/indexer.cuh"
#include "framework/kernels/cuda/kernels.h"
#include "framework/kernels/cuda/launch.h"
#include "framework/kernels/cuda/units.cuh"

namespace paddle_lite::kernels::gpu {
namespace {

// An IndexedCopy in bytes and units.
struct IndexedWork {
  std::byte* dst;
  const std::byte* src;
  Indexer<std::uint64_t> slice;
  std::int64_t dst_step;
  std::int64_t src_step;
  const std::byte* indices;
  std::int64_t index_step;
  std::int64_t bound;
  std::uint64_t units;  // Of all the slices.
  // Neighbouring threads take neighbouring slices, or else neighbouring units of one. This divides
  // by how many there are of those.
  Divider<std::uint64_t> inner;
  bool slices_are_inner;
  bool indexes_dst;
  bool has_int32_indices;
};

// Threads that report at once all have the same number and bound, and any of their indices will do.
__device__ __forceinline__ void Report(BadIndexReport report, std::int64_t index,
                                       std::int64_t bound) {
  volatile BadIndex* to = report.to;
  if (to->call != 0) return;
  to->index = index;
  to->bound = bound;
  asm volatile("st.release.sys.u64 [%0], %1;"
               :
               : "l"(&report.to->call), "l"(report.call)
               : "memory");
}

template <typename Unit>
__global__ void __launch_bounds__(kThreads)
    IndexedCopyKernel(const __grid_constant__ IndexedWork work, const BadIndexReport report) {
  for (std::uint64_t i = std::uint64_t{blockIdx.x} * kThreads + threadIdx.x; i < work.units;
       i += std::uint64_t{gridDim.x} * kThreads) {
    std::uint64_t outer = i;
    const std::uint64_t inner = Divide(outer, work.inner);
    const auto position = static_cast<std::int64_t>(work.slices_are_inner ? inner : outer);
    const std::uint64_t unit = work.slices_are_inner ? outer : inner;
    const std::byte* at = work.indices + position * work.index_step;
    const std::int64_t index = work.has_int32_indices ? *reinterpret_cast<const std::int32_t*>(at)
                                                      : *reinterpret_cast<const std::int64_t*>(at);
    std::uint64_t to[1];
    std::uint64_t from[1];
    work.slice.Locate(unit, 0, to, from);
    Unit value = {};
    if (index >= 0 && index < work.bound) {
      const std::int64_t slice = work.indexes_dst ? position : index;
      value = *reinterpret_cast<const Unit*>(Advance(work.src + slice * work.src_step, from[0]));
    } else {
      if (unit == 0) Report(report, index, work.bound);
      if (work.indexes_dst) continue;
    }
    const std::int64_t slice = work.indexes_dst ? index : position;
    *reinterpret_cast<Unit*>(Advance(work.dst + slice * work.dst_step, to[0])) = value;
  }
}

__global__ void __launch_bounds__(kThreads)
    ForwardBadIndexKernel(BadIndex* found, const BadIndexReport report) {
  volatile BadIndex* from = found;
  if (threadIdx.x != 0 || from->call == 0) return;
  Report(report, from->index, from->bound);
  from->call = 0;
}

}  // namespace

void Copy(const IndexedCopy& copy, BadIndexReport report, const Stream& stream) {
  const CopyPlan& plan = copy.slice;
  const auto width = static_cast<std::int64_t>(SizeOf(plan.dst_dtype));
  const std::int64_t multiples = WidestUnit(plan) | copy.dst_step | copy.src_step;
  const std::int64_t unit = multiples & -multiples;
  const int last = plan.rank - 1;
  IndexedWork work = {
      .dst = static_cast<std::byte*>(plan.dst),
      .src = static_cast<const std::byte*>(plan.src),
      .dst_step = copy.dst_step * width,
      .src_step = copy.src_step * width,
      .indices = static_cast<const std::byte*>(copy.indices),
      .index_step = copy.index_stride * static_cast<std::int64_t>(SizeOf(copy.index_dtype)),
      .bound = copy.bound,
      .units = static_cast<std::uint64_t>(plan.numel / unit * copy.count),
      .slices_are_inner = std::abs(copy.dst_step) < plan.dst_strides[last],
      .indexes_dst = copy.indexes_dst,
      .has_int32_indices = copy.index_dtype == DType::kInt32};
  work.inner = Divider<std::uint64_t>::By(work.slices_are_inner ? copy.count : plan.numel / unit);
  work.slice.Add(plan.dims[last] / unit, plan.dst_strides[last] * unit * width,
                 plan.src_strides[last] * unit * width);
  for (int d = last - 1; d >= 0; --d) work.slice.Add(plan, d);
  const auto blocks = DivideUp<std::int64_t>(static_cast<std::int64_t>(work.units), kThreads);
  VisitUnit(unit * width, [&](auto type) {
    Launch(IndexedCopyKernel<decltype(type)>, GridSize(blocks, stream), stream, work, report);
  });
}

void ForwardBadIndex(BadIndex* found, BadIndexReport report, const Stream& stream) {
  Launch(ForwardBadIndexKernel, 1, stream, found, report);
}

}  // namespace paddle_lite::kernels::gpu
