#include "framework/kernels/indexed.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "framework/kernels/cpu/runs.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::cpu {
namespace {

// The bytes that make a task worth another thread.
constexpr std::int64_t kBytesPerTask = 256 * kKiB;
// Threads that wrote less of one slice would fight over its cache lines.
constexpr std::int64_t kLeastBytesOfSlice = 4 * kKiB;

struct Interval {
  std::int64_t begin;
  std::int64_t end;
};

template <typename T>
T Load(const void* data, std::int64_t position) {
  T value;
  std::memcpy(&value, Advance(data, position, sizeof(T)), sizeof(T));
  return value;
}

// Copies those `elements` of the slices at those `positions`. T has the size of an element.
template <typename T>
void CopyPart(const IndexedCopy& copy, Interval positions, Interval elements) {
  const CopyPlan& slice = copy.slice;
  const std::int64_t dst_stride = slice.dst_strides[slice.rank - 1];
  const std::int64_t src_stride = slice.src_strides[slice.rank - 1];
  // Calls move(dst, src) with the addresses that those offsets have in each pair of slices.
  const auto for_each_slice = [&](std::int64_t to, std::int64_t from, auto move) {
    for (std::int64_t i = positions.begin; i < positions.end; ++i) {
      const std::int64_t index = IndexAt(copy, i);
      move(Advance(slice.dst, to + (copy.indexes_dst ? index : i) * copy.dst_step, sizeof(T)),
           Advance(slice.src, from + (copy.indexes_dst ? i : index) * copy.src_step, sizeof(T)));
    }
  };
  // The inner loop goes along whichever lies closer together: the slices, or a run's elements.
  const bool slices_are_closer = slice.numel == 1 || std::abs(copy.dst_step) < dst_stride;
  const auto copy_run = [&](const std::array<std::int64_t, 2>& offsets, std::int64_t count) {
    if (!slices_are_closer) {
      return for_each_slice(offsets[0], offsets[1], [&](void* dst, const void* src) {
        MoveUnaligned(sizeof(T), dst, dst_stride, src, src_stride, count);
      });
    }
    for (std::int64_t i = 0; i < count; ++i) {
      for_each_slice(offsets[0] + i * dst_stride, offsets[1] + i * src_stride,
                     [](void* dst, const void* src) { std::memcpy(dst, src, sizeof(T)); });
    }
  };
  ForEachRun<2>(slice.rank, slice.dims, {slice.dst_strides, slice.src_strides}, elements.begin,
                elements.end, copy_run);
}

// Part `task` of `tasks` nearly equal ones.
Interval PartOf(std::int64_t total, std::int64_t task, std::int64_t tasks) {
  const std::int64_t size = DivideUp(total, tasks);
  return {std::min(total, task * size), std::min(total, (task + 1) * size)};
}

}  // namespace

std::int64_t IndexAt(const IndexedCopy& copy, std::int64_t position) {
  position *= copy.index_stride;
  if (copy.index_dtype == DType::kInt32) return Load<std::int32_t>(copy.indices, position);
  return Load<std::int64_t>(copy.indices, position);
}

void Copy(const IndexedCopy& copy) {
  const std::int64_t numel = copy.slice.numel;
  const auto width = static_cast<std::int64_t>(SizeOf(copy.slice.dst_dtype));
  const std::int64_t wanted = DivideUp(copy.count * numel * width, kBytesPerTask);
  // The destination's indices may repeat, so then each task takes a part of every slice.
  const std::int64_t by_element =
      std::clamp<std::int64_t>(numel * width / kLeastBytesOfSlice, 1, wanted);
  const bool splits_positions =
      !copy.indexes_dst && std::abs(copy.dst_step) >= numel && copy.count >= by_element;
  const std::int64_t tasks = splits_positions ? std::min(copy.count, wanted) : by_element;
  ParallelFor(tasks, [&](std::size_t task) {
    const Interval part =
        PartOf(splits_positions ? copy.count : numel, static_cast<std::int64_t>(task), tasks);
    if (part.begin == part.end) return;
    VisitWidth(width, [&]<typename T>(T) {
      CopyPart<T>(copy, splits_positions ? part : Interval{0, copy.count},
                  splits_positions ? Interval{0, numel} : part);
    });
  });
}

}  // namespace paddle_lite::kernels::cpu
