#include "framework/ops/dispatch/copy_routes.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "framework/kernels/internal.h"
#include "framework/ops/dispatch/kernel_view.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "memory/copy.h"
#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// The most that crosses the bus at once when a side needs a buffer.
constexpr std::size_t kPieceBytes = 4 * kMiB;

// Both are contiguous and of one dtype.
void CopyBytes(const Tensor& dst, const Tensor& src, const Stream& stream, bool blocking) {
  const std::array operands = {Operand::Write(dst), Operand::Read(src)};
  const Operand& to = operands[0];
  const Operand& from = operands[1];
  RunOrCapture(stream, operands, [&] {
    if (blocking) return memory::Copy(to.place(), to.data, from.place(), from.data, src.nbytes());
    memory::CopyAsync(to.place(), to.data, from.place(), from.data, src.nbytes(), stream);
  });
}

// Both are on the host, or on one device. If `stream` cannot run the kernel, the place's own does.
void CopyByKernel(const Tensor& dst, const Tensor& src, const Stream& stream) {
  const std::array operands = {Operand::Write(dst), Operand::Read(src)};
  const kernels::CopyPlan plan =
      kernels::PlanCopy(AsSpan(dst.dims()), ViewOf(dst, operands[0]), ViewOf(src, operands[1]));
  const Stream& runner = stream.place() == dst.place() ? stream : DefaultStream(dst.place());
  RunOrCapture(runner, operands, [&] {
    if (IsHostStream(runner)) {
      kernels::cpu::Copy(plan);
    } else {
      kernels::gpu::Copy(plan, runner);
    }
  });
  if (runner != stream) stream.WaitFor(runner.Record());
}

// A buffer beside `tensor`. On the host it is pinned, if there is room.
Tensor MakeBuffer(const Tensor& tensor, std::int64_t count, DType dtype, const Stream& stream) {
  if (is_gpu_place(tensor.place())) return Empty({count}, dtype, tensor.place(), stream);
  auto pinned = memory::TryAlloc(CUDAPinnedPlace(), count * SizeOf(dtype));
  if (!pinned) return Empty({count}, dtype, CPUPlace());
  return TensorAccess::Make(std::make_shared<Storage>(std::move(*pinned)), 0, {count}, {1}, dtype);
}

// Calls visit(dst, src) on matching slices of at most `most` elements, in row-major order.
void ForEachPiece(const Tensor& dst, const Tensor& src, int dim, std::int64_t most,
                  FunctionRef<void(const Tensor&, const Tensor&)> visit) {
  if (dst.numel() <= most) return visit(dst, src);
  const std::int64_t size = dst.dims()[dim];
  const std::int64_t step = std::max<std::int64_t>(1, most / (dst.numel() / size));
  for (std::int64_t begin = 0; begin < size; begin += step) {
    const std::int64_t end = std::min(size, begin + step);
    ForEachPiece(dst.Slice(begin, end, dim), src.Slice(begin, end, dim), dim + 1, most, visit);
  }
}

// The bus carries contiguous pieces of the narrower dtype. A side that is anything else packs or
// unpacks them through two buffers in turn, whose use the tensors themselves keep in order.
void CopyAcross(const Tensor& dst, const Tensor& src, const Stream& stream) {
  const std::size_t dst_width = SizeOf(dst.dtype());
  const std::size_t src_width = SizeOf(src.dtype());
  const bool cast_first =
      dst_width != src_width ? dst_width < src_width : is_gpu_place(src.place());
  const DType wire = cast_first ? dst.dtype() : src.dtype();
  const std::int64_t most = std::min<std::int64_t>(dst.numel(), kPieceBytes / SizeOf(wire));
  const auto buffers_for = [&](const Tensor& side) {
    std::vector<Tensor> buffers;
    if (side.is_contiguous() && side.dtype() == wire) return buffers;
    buffers.push_back(MakeBuffer(side, most, wire, stream));
    if (most < dst.numel()) buffers.push_back(MakeBuffer(side, most, wire, stream));
    return buffers;
  };
  const std::vector<Tensor> outgoing = buffers_for(src);
  const std::vector<Tensor> incoming = buffers_for(dst);

  std::size_t turn = 0;
  Tensor last_dst;
  Tensor last_landed;
  const auto unpack_last = [&] {
    if (!incoming.empty() && turn > 0) CopyByKernel(last_dst, last_landed, stream);
  };
  ForEachPiece(dst, src, 0, most, [&](const Tensor& to, const Tensor& from) {
    const auto through = [&](const std::vector<Tensor>& buffers, const Tensor& piece) {
      if (buffers.empty()) return piece;
      return buffers[turn % 2].Slice(0, piece.numel()).Reshape(piece.dims());
    };
    const Tensor packed = through(outgoing, from);
    const Tensor landed = through(incoming, to);
    if (!outgoing.empty()) CopyByKernel(packed, from, stream);
    CopyBytes(landed, packed, stream, /*blocking=*/false);
    unpack_last();  // While this piece travels.
    last_dst = to;
    last_landed = landed;
    ++turn;
  });
  unpack_last();
}

// The order of dimensions in which `tensor` lies in memory.
std::vector<int> MemoryOrder(const Tensor& tensor) {
  std::vector<int> order(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
    return std::abs(tensor.strides()[a]) > std::abs(tensor.strides()[b]);
  });
  return order;
}

bool IsPlain(const Tensor& dst, const Tensor& src) {
  return dst.dtype() == src.dtype() && dst.is_contiguous() && src.is_contiguous();
}

}  // namespace

void QueueCopy(const Tensor& dst, const Tensor& src, const Stream& stream, bool blocking) {
  if (IsPlain(dst, src)) return CopyBytes(dst, src, stream, blocking);
  const nvtx::Range range("Strided or casting copy");
  if (OnSameSide(dst.place(), src.place())) return CopyByKernel(dst, src, stream);
  // Follow the host's layout, and leave transposing to the device.
  const std::vector<int> order = MemoryOrder(is_gpu_place(src.place()) ? dst : src);
  const Tensor to = dst.Permute(order);
  const Tensor from = src.Permute(order);
  if (IsPlain(to, from)) {
    CopyBytes(to, from, stream, blocking);
  } else {
    CopyAcross(to, from, stream);
  }
}

}  // namespace paddle_lite
