#include "framework/ops/dispatch/scaled_product.h"

#include <vector>

#include "framework/kernels/internal.h"
#include "framework/ops/dispatch/matmul_into.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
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
  RunOrCapture(stream, operands, [&] {
    if (IsHostStream(stream)) {
      kernels::cpu::Sum(sum);
    } else {
      kernels::gpu::Sum(sum, stream);
    }
  });
}

}  // namespace

void CheckMatmulTensor(const Tensor& tensor, std::string_view what, const Tensor& a) {
  if (!tensor.IsInitialized()) {
    Fail(ErrorCode::kPreconditionNotMet, what, " has no memory. Make it with Empty.");
  }
  CheckReadable(tensor);
  RefusePinned(tensor, what);
  if (tensor.place() != a.place()) {
    Fail(ErrorCode::kInvalidArgument, what, " is on ", tensor.place(), ", and a is on ", a.place(),
         ". Move one of them with To.");
  }
}

Tensor FullScale(const Tensor& scale, const Shape& full, std::string_view what, const Tensor& a,
                 const Stream& stream) {
  CheckMatmulTensor(scale, what, a);
  if (scale.dtype() != DType::kFloat32 || (scale.numel() != 1 && scale.dims() != full)) {
    Fail(ErrorCode::kInvalidArgument, what, " is ", scale.dtype(), " ", scale.dims(),
         ". It must be float32, with one element or the shape ", full, ".");
  }
  if (scale.dims() != full) return scale.Squeeze().Expand(full).Clone(stream);
  return IsAligned(scale) ? scale.Contiguous(stream) : scale.Clone(stream);
}

ScaledMatrix Widened(const ScaledMatrix& factor, const Stream& stream) {
  if (!factor.scale) return factor;
  // Weights are often stored transposed, and a GEMM takes them so.
  const bool transposed = !factor.values.is_contiguous() && factor.values.strides()[-2] == 1;
  const Tensor stored = transposed ? factor.values.Transpose(-2, -1) : factor.values;
  const Tensor widened = Empty(stored.dims(), DType::kBFloat16, stored.place(), stream);
  widened.CopyFromAsync(stored, stream);
  return {transposed ? widened.Transpose(-2, -1) : widened, factor.scale};
}

void Multiply(const Tensor& out, const ScaledMatrix& a, const ScaledMatrix& b, const Stream& stream,
              const std::optional<Tensor>& addend) {
  if (out.numel() == 0) return;
  if (!a.scale && !addend) return MatmulInto(out, a.values, b.values, stream);
  Terms terms = {.values = Empty(out.dims(), DType::kFloat32, out.place(), stream),
                 .addend = addend};
  MatmulInto(terms.values, a.values, b.values, stream);
  if (a.scale) {
    const auto dense = [&](const Tensor& scale) {
      return Overlap(out, scale) ? scale.Clone(stream) : scale.Contiguous(stream);
    };
    terms.row_scales = dense(a.scale->Expand(With(out.dims(), -1, 1)));
    terms.column_scales = dense(*b.scale);
  }
  Write(out, terms, stream);
}

void Sum(const Tensor& out, const Tensor& terms, int divisor, const Stream& stream) {
  Write(out, {.values = terms, .divisor = divisor}, stream);
}

}  // namespace paddle_lite
