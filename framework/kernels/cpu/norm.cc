#include <vector>

#include "framework/kernels/cpu/kernels.h"
#include "framework/kernels/cpu/norm_runs.h"
#include "framework/kernels/cpu/runs.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::cpu {
namespace {

using Index = std::int64_t;

// The elements of all the tensors, cut into tasks by their sizes alone. So sums are formed in the
// same order on any number of threads.
class NormTasks {
 public:
  explicit NormTasks(std::span<const FlatTensor> tensors) : tensors_(tensors) {
    constexpr Index kTaskElements = 256 * 1024;
    constexpr Index kCostOfATensor = 64;  // In elements.
    Index room = 0;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      for (Index element = 0; element < tensors[i].numel;) {
        if (room <= 0) {
          starts_.push_back({i, element});
          room = kTaskElements;
        }
        const Index taken = std::min<Index>(RoundUp(room, 64), tensors[i].numel - element);
        element += taken;
        room -= taken + kCostOfATensor;
      }
    }
    starts_.push_back({tensors.size(), 0});
  }

  std::size_t size() const { return starts_.size() - 1; }

  // Calls visit(data, dtype, count) on adjacent, aligned elements. Others are gathered for it, and
  // put back if `write`.
  template <typename Visit>
  void Run(std::size_t task, bool write, const Visit& visit) const {
    const Position end = starts_[task + 1];
    for (Position at = starts_[task]; at < end; at = {at.first + 1, 0}) {
      const FlatTensor& tensor = tensors_[at.first];
      const Index stop = at.first == end.first ? end.second : tensor.numel;
      if (tensor.strided != nullptr) {
        RunStrided(*tensor.strided, at.second, stop, write, visit);
      } else if (IsAligned(tensor.data, tensor.dtype)) {
        visit(Advance(tensor.data, at.second, SizeOf(tensor.dtype)), tensor.dtype,
              stop - at.second);
      } else {
        const Elements dense = {tensor.data, tensor.dtype, 1, tensor.numel, {tensor.numel}, {1}};
        RunStrided(dense, at.second, stop, write, visit);
      }
    }
  }

 private:
  using Position = std::pair<std::size_t, Index>;  // A tensor, and an element of it.

  static void RunStrided(const Elements& tensor, Index begin, Index end, bool write,
                         FunctionRef<void(void*, DType, Index)> visit) {
    const std::size_t width = SizeOf(tensor.dtype);
    const Index stride = tensor.strides[tensor.rank - 1];
    const auto each_run = [&](Index from, Index to, const auto& on_run) {
      ForEachRun<1>(tensor.rank, tensor.dims, {tensor.strides}, from, to,
                    [&](const std::array<Index, 1>& at, Index count) {
                      on_run(Advance(tensor.data, at[0], width), count);
                    });
    };
    if (stride == 1 && tensor.dims[tensor.rank - 1] >= 32 && IsAligned(tensor.data, tensor.dtype)) {
      return each_run(begin, end, [&](void* run, Index count) { visit(run, tensor.dtype, count); });
    }
    constexpr Index kPiece = 1024;
    alignas(kCacheLine) std::byte buffer[kPiece * kWidestElement];
    for (; begin < end; begin += kPiece) {
      const Index stop = std::min(end, begin + kPiece);
      std::byte* next = buffer;
      each_run(begin, stop, [&](void* run, Index count) {
        MoveUnaligned(width, next, 1, run, stride, count);
        next += count * width;
      });
      visit(buffer, tensor.dtype, stop - begin);
      if (!write) continue;
      next = buffer;
      each_run(begin, stop, [&](void* run, Index count) {
        MoveUnaligned(width, run, stride, next, 1, count);
        next += count * width;
      });
    }
  }

  std::span<const FlatTensor> tensors_;
  std::vector<Position> starts_;
};

}  // namespace

PartialNorm Norm(std::span<const FlatTensor> tensors, double p) {
  const NormTasks tasks(tensors);
  std::vector<PartialNorm> parts(tasks.size());
  ParallelFor(tasks.size(), [&](std::size_t task) {
    PartialNorm part;
    tasks.Run(task, /*write=*/false, [&](void* data, DType dtype, Index count) {
      part = Combine(part, NormOfRun(data, dtype, count, p), p);
    });
    parts[task] = part;
  });
  PartialNorm norm;
  for (const PartialNorm& part : parts) norm = Combine(norm, part, p);
  return norm;
}

void Scale(std::span<const FlatTensor> tensors, double factor) {
  const NormTasks tasks(tensors);
  ParallelFor(tasks.size(), [&](std::size_t task) {
    tasks.Run(task, /*write=*/true,
              [&](void* data, DType dtype, Index count) { ScaleRun(data, dtype, count, factor); });
  });
}

}  // namespace paddle_lite::kernels::cpu
