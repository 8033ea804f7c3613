#include "framework/distributed/fused/product.h"

#include <vector>

#include "framework/kernels/internal.h"
#include "framework/ops/internal.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

// The tensors of a kernels::ScaledSum. All are contiguous.
struct Terms {
  Tensor values;
  std::optional<Tensor> row_scales = std::nullopt;
  std::optional<Tensor> column_scales = std::nullopt;
  std::optional<Tensor> addend = std::nullopt;
  int divisor = 1;
};

void Write(const Tensor& out, const Terms& terms, const Stream& stream) {
  if (!out.is_contiguous() || !IsAligned(out)) {
    const Tensor dense = Empty(out.dims(), out.dtype(), out.place(), stream);
    Write(dense, terms, stream);
    return out.CopyFromAsync(dense, stream);
  }
  std::vector<Operand> operands = {Operand::Write(out), Operand::Read(terms.values)};
  const auto floats = [&](const std::optional<Tensor>& tensor) {
    return tensor ? reinterpret_cast<float*>(operands.emplace_back(Operand::Read(*tensor)).data)
                  : nullptr;
  };
  const std::int64_t columns = out.dims()[out.rank() - 1];
  const kernels::ScaledSum sum = {.out = operands[0].data,
                                  .out_dtype = out.dtype(),
                                  .terms = operands[1].data,
                                  .dtype = terms.values.dtype(),
                                  .count = static_cast<int>(terms.values.numel() / out.numel()),
                                  .rows = out.numel() / columns,
                                  .columns = columns,
                                  .row_scales = floats(terms.row_scales),
                                  .column_scales = floats(terms.column_scales),
                                  .divisor = static_cast<float>(terms.divisor),
                                  .addend = floats(terms.addend)};
  RunOnStream(stream, operands, [&] {
    if (IsHostStream(stream)) {
      kernels::cpu::Sum(sum);
    } else {
      kernels::gpu::Sum(sum, stream);
    }
  });
}

}  // namespace

Tensor Part(const Tensor& tensor, int index, int count, int dim) {
  const std::int64_t length = tensor.dims()[dim] / count;
  return tensor.Slice(index * length, (index + 1) * length, dim);
}

Shape With(Shape dims, int dim, std::int64_t length) {
  dims[dim] = length;
  return dims;
}

ScaledMatrix Widened(const ScaledMatrix& factor, const Stream& stream) {
  if (!factor.scale) return factor;
  // Weights are often stored transposed, and a GEMM takes them so.
  const bool transposed = !factor.values.is_contiguous() && factor.values.rank() == 2 &&
                          factor.values.strides()[0] == 1;
  const Tensor stored = transposed ? factor.values.Transpose(0, 1) : factor.values;
  const Tensor widened = Empty(stored.dims(), DType::kBFloat16, stored.place(), stream);
  widened.CopyFromAsync(stored, stream);
  return {transposed ? widened.Transpose(0, 1) : widened, factor.scale};
}

void Multiply(const Tensor& out, const ScaledMatrix& a, const ScaledMatrix& b, const Stream& stream,
              const std::optional<Tensor>& addend) {
  if (out.numel() == 0) return;
  if (!a.scale && !addend) return MatmulInto(out, a.values, b.values, stream);
  Terms terms = {.values = Empty(out.dims(), DType::kFloat32, out.place(), stream),
                 .addend = addend};
  MatmulInto(terms.values, a.values, b.values, stream);
  if (a.scale) {
    terms.row_scales = a.scale->Contiguous(stream);
    terms.column_scales = b.scale->Contiguous(stream);
  }
  Write(out, terms, stream);
}

void Sum(const Tensor& out, const Tensor& terms, int divisor, const Stream& stream) {
  Write(out, {.values = terms, .divisor = divisor}, stream);
}

}  // namespace paddle_lite::distributed
