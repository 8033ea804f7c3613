#include "framework/ops/indexing.h"

#include <array>
#include <string_view>

#include "framework/kernels/internal.h"
#include "framework/ops/dispatch/copy_routes.h"
#include "framework/ops/dispatch/index_checks.h"
#include "framework/ops/dispatch/kernel_view.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// The names start and end a sentence.
void CheckTogether(const Tensor& tensor, std::string_view name, const Tensor& other,
                   std::string_view other_name) {
  CheckReadable(tensor);
  if (OnSameSide(tensor.place(), other.place())) return;
  Fail(ErrorCode::kInvalidArgument, name, " is on ", tensor.place(), ", and ", other_name, " on ",
       other.place(), ". Move one of them with To.");
}

void CheckAlike(const Tensor& tensor, std::string_view name, const Tensor& other,
                std::string_view other_name) {
  CheckTogether(tensor, name, other, other_name);
  if (tensor.dtype() == other.dtype()) return;
  Fail(ErrorCode::kInvalidArgument, name, " is ", tensor.dtype(), ", and ", other_name, " ",
       other.dtype(), ". Cast one of them with To.");
}

void CheckIndices(const Tensor& indices, const Tensor& indexed) {
  CheckTogether(indices, "The tensor of indices", indexed, "the indexed one");
  if (indices.rank() != 1 ||
      (indices.dtype() != DType::kInt64 && indices.dtype() != DType::kInt32)) {
    Fail(ErrorCode::kInvalidArgument, "The indices are ", indices.dtype(), " of shape ",
         indices.dims(), ". They must be int32 or int64, and have one dimension.");
  }
}

// `operands` are the destination's, the source's and the indices'. None is empty, but for the side
// that is indexed.
kernels::IndexedCopy Plan(const std::array<Operand, 3>& operands, int dim, bool indexes_dst) {
  const Tensor& dst = *operands[0].view;
  const Tensor& src = *operands[1].view;
  const Tensor& indices = *operands[2].view;
  const Shape slice = With(dst.dims(), dim, 1);
  return {
      .slice = kernels::PlanCopy(AsSpan(slice), ViewOf(dst, operands[0]), ViewOf(src, operands[1])),
      .dst_step = dst.strides()[dim],
      .src_step = src.strides()[dim],
      .indexes_dst = indexes_dst,
      .bound = (indexes_dst ? dst : src).dim(dim),
      .indices = operands[2].data,
      .index_dtype = indices.dtype(),
      .index_stride = indices.strides()[0],
      .count = indices.numel()};
}

void CheckInRange(const kernels::IndexedCopy& copy) {
  for (std::int64_t position = 0; position < copy.count; ++position) {
    const std::int64_t index = kernels::cpu::IndexAt(copy, position);
    if (index < 0 || index >= copy.bound) FailAsBadIndex(index, copy.bound);
  }
}

// `dst` overlaps neither of the others.
void CopyByIndex(const Tensor& dst, const Tensor& src, const Tensor& indices, int dim,
                 bool indexes_dst, const Stream& stream) {
  if ((indexes_dst ? src : dst).numel() == 0) return;
  if ((indexes_dst ? dst : src).dim(dim) == 0) {
    Fail(ErrorCode::kOutOfRange, "Dimension ", dim, " of shape ", (indexes_dst ? dst : src).dims(),
         " is empty, so no index is in range.");
  }
  const std::array operands = {indexes_dst ? Operand::Update(dst) : Operand::Write(dst),
                               Operand::Read(src), Operand::Read(indices)};
  const kernels::IndexedCopy copy = Plan(operands, dim, indexes_dst);
  if (IsHostStream(stream)) {
    return RunOrCapture(stream, operands, [&] {
      CheckInRange(copy);
      kernels::cpu::Copy(copy);
    });
  }
  RunWithIndexChecks(stream, operands, [&](kernels::BadIndexReport report) {
    kernels::gpu::Copy(copy, report, stream);
  });
}

Shape JoinedDims(std::span<const Tensor> parts, int dim) {
  const Tensor& first = parts.front();
  std::int64_t length = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Tensor& part = parts[i];
    CheckAlike(part, StrCat("Concat's tensor ", i), first, "the first");
    if (part.rank() != first.rank() || With(part.dims(), dim, 0) != With(first.dims(), dim, 0)) {
      Fail(ErrorCode::kInvalidArgument, "Concat's tensor ", i, " has shape ", part.dims(),
           ", and the first ", first.dims(), ". They may differ only in dimension ", dim, ".");
    }
    if (__builtin_add_overflow(length, part.dim(dim), &length)) {
      Fail(ErrorCode::kOutOfRange, "Concat's result is too large: its length overflows 64 bits.");
    }
  }
  return With(first.dims(), dim, length);
}

}  // namespace

Tensor Concat(const TensorList& tensors, int dim, const std::optional<Stream>& stream) {
  const std::span<const Tensor> parts = TensorAccess::SpanOf(tensors);
  if (parts.empty()) Fail(ErrorCode::kInvalidArgument, "Concat needs at least one tensor.");
  const TensorsInUse in_use(parts);
  const Place place = parts.front().place();
  dim = CheckedDim(dim, parts.front().dims());
  const Shape dims = JoinedDims(parts, dim);
  const Stream& runner = KernelStream(place, stream);
  Tensor result = Empty(dims, parts.front().dtype(), place, runner);
  std::int64_t begin = 0;
  for (const Tensor& part : parts) {
    result.Slice(begin, begin + part.dim(dim), dim).CopyFromAsync(part, runner);
    begin += part.dim(dim);
  }
  return result;
}

Tensor IndexSelect(const Tensor& source, const Tensor& indices, int dim,
                   const std::optional<Stream>& stream) {
  const TensorsInUse in_use[] = {TensorsInUse(source), TensorsInUse(indices)};
  CheckReadable(source);
  dim = CheckedDim(dim, source.dims());
  CheckIndices(indices, source);
  const Stream& runner = KernelStream(source.place(), stream);
  Tensor result =
      Empty(With(source.dims(), dim, indices.numel()), source.dtype(), source.place(), runner);
  CopyByIndex(result, source, indices, dim, /*indexes_dst=*/false, runner);
  return result;
}

void IndexCopy(const Tensor& destination, const Tensor& indices, const Tensor& source, int dim,
               const std::optional<Stream>& stream) {
  const TensorsInUse in_use[] = {TensorsInUse(destination), TensorsInUse(indices),
                                 TensorsInUse(source)};
  CheckWritable(destination, "IndexCopy's destination");
  dim = CheckedDim(dim, destination.dims());
  CheckIndices(indices, destination);
  CheckAlike(source, "IndexCopy's source", destination, "its destination");
  const Shape expected = With(destination.dims(), dim, indices.numel());
  if (source.dims() != expected) {
    Fail(ErrorCode::kInvalidArgument, "IndexCopy's source has shape ", source.dims(), ", and ",
         indices.numel(), " indices into dimension ", dim, " of shape ", destination.dims(),
         " need ", expected, ".");
  }
  const Stream& runner = KernelStream(destination.place(), stream);
  const auto apart = [&](const Tensor& input) {
    return Overlap(destination, input) ? input.Clone(runner) : input;
  };
  CopyByIndex(destination, apart(source), apart(indices), dim, /*indexes_dst=*/true, runner);
}

}  // namespace paddle_lite
