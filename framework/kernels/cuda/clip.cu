#include <memory>

#include "framework/kernels/cuda/kernels.h"
#include "framework/kernels/cuda/segments.cuh"

namespace paddle_lite::kernels::gpu {
namespace {

__global__ void __launch_bounds__(kThreads)
    ClipKernel(const __grid_constant__ SegmentTable table, const float* norm, double max_norm) {
  const double factor = ClipFactor(*norm, max_norm);
  if (factor == 1) return;
  const auto float_factor = static_cast<float>(factor);
  ForEachShare(table, [&](const ThreadShare& share) {
    share.VisitUnit([&](auto element, auto unit) {
      using T = decltype(element);
      using Unit = decltype(unit);
      Unit units[kUnitsPerThread];
      share.Load(units);
#pragma unroll
      for (int i = 0; i < kUnitsPerThread; ++i) {
        Unit scaled = {};
#pragma unroll
        for (unsigned j = 0; j < sizeof(Unit) / sizeof(T); ++j) {
          if constexpr (std::is_same_v<T, double>) {
            scaled.Put(j, units[i].Get(j) * factor);
          } else {
            scaled.Put(j, Narrow<T>(Widen(units[i].Get(j)) * float_factor));
          }
        }
        if (i < share.count) *share.At<Unit>(i) = scaled;
      }
    });
  });
}

}  // namespace

void Clip(std::span<const Elements> tensors, const float* norm, double max_norm,
          const Stream& stream) {
  if (tensors.empty()) return;
  const SegmentWork work = PlanSegments(tensors, Units::kPacksWherePossible, stream);
  Launch(ClipKernel, work.blocks, stream, work.table, norm, max_norm);
}

std::function<void()> PrepareClip(std::span<const Elements> tensors, const float* norm,
                                  double max_norm, const Stream& stream) {
  if (tensors.empty()) return [] {};
  const auto work =
      std::make_shared<SegmentWork>(PlanSegments(tensors, Units::kPacksWherePossible, stream));
  return [=] { Launch(ClipKernel, work->blocks, stream, work->table, norm, max_norm); };
}

}  // namespace paddle_lite::kernels::gpu
