#include "framework/ops/matmul.h"

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "framework/kernels/internal.h"
#include "framework/ops/dispatch/matmul_into.h"
#include "framework/ops/dispatch/scaled_product.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

using kernels::Gemm;

// Counts from the last dimension, which is 1. A tensor broadcasts over those that it lacks.
std::int64_t DimFromEnd(const Tensor& tensor, int back) {
  return back > tensor.rank() ? 1 : tensor.dims()[tensor.rank() - back];
}

std::int64_t StrideFromEnd(const Tensor& tensor, int back) {
  return DimFromEnd(tensor, back) == 1 ? 0 : tensor.strides()[tensor.rank() - back];
}

void CheckInputs(const Tensor& a, const Tensor& b, const MatmulOptions& options) {
  CheckMatmulTensor(a, "Matmul's a", a);
  CheckMatmulTensor(b, "Matmul's b", a);
  const bool scaled = IsScaledDType(a.dtype());
  if (scaled ? !IsScaledDType(b.dtype()) : b.dtype() != a.dtype()) {
    Fail(ErrorCode::kInvalidArgument, "Matmul's b is ", b.dtype(), ", and a is ", a.dtype(),
         ". Cast one of them with To.");
  }
  if (!scaled && !IsGemmDType(a.dtype())) {
    Fail(ErrorCode::kUnimplemented,
         "Matmul takes float32, float16, bfloat16, float8_e4m3fn and float8_e5m2, not ", a.dtype(),
         ". ", HowToGetFloat32(a.dtype()));
  }
  if (options.a_scale.has_value() != scaled || options.b_scale.has_value() != scaled) {
    Fail(ErrorCode::kInvalidArgument,
         "Float8 tensors, and no others, need a_scale and b_scale. This Matmul of ", a.dtype(),
         " has ", options.a_scale ? "an" : "no", " a_scale and ", options.b_scale ? "a" : "no",
         " b_scale.");
  }
}

DType ResultDType(DType inputs, const MatmulOptions& options) {
  const bool scaled = IsScaledDType(inputs);
  DType dtype = scaled ? DType::kFloat32 : inputs;
  if (options.out) dtype = options.out->dtype();
  if (options.out && options.dtype.value_or(dtype) != dtype) {
    Fail(ErrorCode::kInvalidArgument, "Matmul's out is ", dtype, ", and its dtype option ",
         *options.dtype, ". Leave the option out.");
  }
  dtype = options.dtype.value_or(dtype);
  if (scaled ? IsGemmDType(dtype) : dtype == inputs || dtype == DType::kFloat32) return dtype;
  Fail(ErrorCode::kInvalidArgument, "Matmul's ", options.out ? "out" : "dtype", " is ", dtype,
       ", and a is ", inputs, ". The result is ",
       scaled ? "float32, float16 or bfloat16" : "float32 or has the inputs' dtype",
       ": cast it with To.");
}

Shape ResultDims(const Tensor& a, const Tensor& b) {
  const auto refuse = [&](ErrorCode code, const auto&... why) {
    Fail(code, "Cannot multiply shape ", a.dims(), " by shape ", b.dims(), ": ", why...);
  };
  if (a.rank() < 2 || b.rank() < 2) {
    refuse(ErrorCode::kInvalidArgument,
           "each needs two dimensions or more. Reshape a vector to one row or one column.");
  }
  if (DimFromEnd(a, 1) != DimFromEnd(b, 2)) {
    refuse(ErrorCode::kInvalidArgument, "a has ", DimFromEnd(a, 1), " columns, and b has ",
           DimFromEnd(b, 2), " rows.");
  }
  Shape dims;
  std::int64_t batch = 1;
  for (int back = std::max(a.rank(), b.rank()); back > 2; --back) {
    const std::int64_t left = DimFromEnd(a, back);
    const std::int64_t right = DimFromEnd(b, back);
    if (left != right && left != 1 && right != 1) {
      refuse(ErrorCode::kInvalidArgument, "the batch dimensions ", left, " and ", right,
             " do not broadcast. They must be equal, or one must be 1.");
    }
    dims.push_back(left == 1 ? right : left);
    if (__builtin_mul_overflow(batch, dims[dims.size() - 1], &batch)) batch = INT64_MAX;
  }
  if (std::max({batch, DimFromEnd(a, 2), DimFromEnd(a, 1), DimFromEnd(b, 1)}) > INT_MAX) {
    refuse(ErrorCode::kOutOfRange, "m, n, k and the number of matrices may each be at most ",
           INT_MAX, ". Multiply slices.");
  }
  dims.push_back(DimFromEnd(a, 2));
  dims.push_back(DimFromEnd(b, 1));
  return dims;
}

void CheckOut(const Tensor& out, const Tensor& a, const Shape& dims) {
  CheckMatmulTensor(out, "Matmul's out", a);
  if (out.dims() != dims) {
    Fail(ErrorCode::kInvalidArgument, "Matmul's out has shape ", out.dims(),
         ", and the product has shape ", dims, ".");
  }
  if (OverlapsItself(out)) {
    Fail(ErrorCode::kInvalidArgument, "Matmul's out, of shape ", dims, " and strides ",
         out.strides(), ", has elements that share memory. Pass a tensor from Empty.");
  }
  CheckWritable(out);
}

// How a GEMM can take the last two dimensions as they are, if it can.
std::optional<Gemm::Matrix> AsMatrix(const Tensor& tensor) {
  if (!IsAligned(tensor)) return std::nullopt;
  for (const bool transposed : {false, true}) {
    const int inner = transposed ? 2 : 1;
    const int outer = transposed ? 1 : 2;
    const std::int64_t length = DimFromEnd(tensor, inner);
    const std::int64_t leading =
        DimFromEnd(tensor, outer) == 1 ? length : StrideFromEnd(tensor, outer);
    const bool adjacent = length == 1 || StrideFromEnd(tensor, inner) == 1;
    if (adjacent && leading >= length && leading <= INT_MAX) {
      return Gemm::Matrix{.transposed = transposed, .leading = leading};
    }
  }
  return std::nullopt;
}

// A batch dimension, with its strides in a, b and c.
struct BatchAxis {
  std::int64_t size = 1;
  std::array<std::int64_t, 3> strides = {};
};

// One GEMM, and the batch dimensions that are left to loop over.
struct GemmPlan {
  Gemm gemm;
  std::array<BatchAxis, Shape::kMaxRank> loops = {};
  int loop_count = 0;
};

// Takes the axis into the GEMM, as more rows or as a longer batch, if the strides allow.
bool Absorb(const BatchAxis& axis, Gemm& gemm) {
  const auto [a, b, c] = axis.strides;
  if (b == 0 && !gemm.a.transposed && gemm.m * axis.size <= INT_MAX) {
    if (gemm.m == 1 && a >= gemm.k && c >= gemm.n && std::max(a, c) <= INT_MAX) {
      gemm.a.leading = a;
      gemm.c.leading = c;
    }
    if (a == gemm.m * gemm.a.leading && c == gemm.m * gemm.c.leading) {
      gemm.m *= axis.size;
      return true;
    }
  }
  if (gemm.batch == 1 && std::min({a, b, c}) >= 0) {
    gemm.a.batch_stride = a;
    gemm.b.batch_stride = b;
    gemm.c.batch_stride = c;
  }
  if (a != gemm.batch * gemm.a.batch_stride || b != gemm.batch * gemm.b.batch_stride ||
      c != gemm.batch * gemm.c.batch_stride) {
    return false;
  }
  gemm.batch *= axis.size;
  return true;
}

// Runs the GEMM at each index of the first `depth` loops.
void Run(const GemmPlan& plan, int depth, Gemm gemm, const Stream& stream) {
  if (depth == 0) {
    return IsHostStream(stream) ? kernels::cpu::Matmul(gemm) : kernels::gpu::Matmul(gemm, stream);
  }
  const BatchAxis& axis = plan.loops[depth - 1];
  const auto width = static_cast<std::int64_t>(SizeOf(gemm.dtype));
  const std::array<std::int64_t, 3> widths = {width, width, gemm.float_result ? 4 : width};
  const std::array pointers = {&gemm.a.data, &gemm.b.data, &gemm.c.data};
  for (std::int64_t index = 0; index < axis.size; ++index) {
    for (int i = 0; i < 3 && index > 0; ++i) {
      *pointers[i] = static_cast<std::byte*>(*pointers[i]) + axis.strides[i] * widths[i];
    }
    Run(plan, depth - 1, gemm, stream);
  }
}

// AsMatrix takes all three, none is empty, and `c` overlaps nothing.
void RunGemms(const Tensor& a, const Tensor& b, const Tensor& c, const Stream& stream) {
  if (AsMatrix(c)->transposed) {
    return RunGemms(b.Transpose(-2, -1), a.Transpose(-2, -1), c.Transpose(-2, -1), stream);
  }
  GemmPlan plan = {{a.dtype(), 1, DimFromEnd(c, 2), DimFromEnd(c, 1), DimFromEnd(a, 1),
                    *AsMatrix(a), *AsMatrix(b), *AsMatrix(c), c.dtype() != a.dtype()}};
  for (int back = 3; back <= c.rank(); ++back) {
    const BatchAxis axis = {
        DimFromEnd(c, back),
        {StrideFromEnd(a, back), StrideFromEnd(b, back), StrideFromEnd(c, back)}};
    if (axis.size > 1 && !Absorb(axis, plan.gemm)) plan.loops[plan.loop_count++] = axis;
  }
  const std::array operands = {Operand::Read(a), Operand::Read(b), Operand::Write(c)};
  plan.gemm.a.data = operands[0].data;
  plan.gemm.b.data = operands[1].data;
  plan.gemm.c.data = operands[2].data;
  RunOrCapture(stream, operands, [&] { Run(plan, plan.loop_count, plan.gemm, stream); });
}

// The tensor, or a copy that a GEMM can take. A batch that repeats one matrix is copied once.
Tensor Readable(Tensor tensor, const Stream& stream) {
  if (AsMatrix(tensor)) return tensor;
  for (int dim = 0; dim < tensor.rank() - 2; ++dim) {
    if (tensor.strides()[dim] == 0) tensor = tensor.Slice(0, 1, dim);
  }
  return tensor.Clone(stream);
}

}  // namespace

Tensor Matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options) {
  const TensorsInUse in_use[] = {TensorsInUse(a), TensorsInUse(b), TensorsInUse(options.out),
                                 TensorsInUse(options.a_scale), TensorsInUse(options.b_scale)};
  CheckInputs(a, b, options);
  const Shape dims = ResultDims(a, b);
  if (options.out) CheckOut(*options.out, a, dims);
  const DType dtype = ResultDType(a.dtype(), options);
  const Stream& stream = KernelStream(a.place(), options.stream);
  const auto make_out = [&] {
    return options.out ? *options.out : Empty(dims, dtype, a.place(), stream);
  };
  if (!options.a_scale || !options.b_scale) {
    Tensor out = make_out();
    MatmulInto(out, a, b, stream);
    return out;
  }
  const ScaledMatrix left = {
      a, FullScale(*options.a_scale, With(a.dims(), -1, 1), "Matmul's a_scale", a, stream)};
  const ScaledMatrix right = {
      b, FullScale(*options.b_scale, {1, b.dim(-1)}, "Matmul's b_scale", a, stream)};
  Tensor out = make_out();
  Multiply(out, Widened(left, stream), Widened(right, stream), stream);
  return out;
}

void MatmulInto(const Tensor& out, const Tensor& a, const Tensor& b, const Stream& stream) {
  ResultDims(a, b);  // Throws if a GEMM's sizes cannot hold them.
  if (out.numel() == 0) return;
  if (DimFromEnd(a, 1) == 0) return out.Fill(0, stream);
  const Tensor left = Readable(a, stream);
  const Tensor right = Readable(b, stream);
  if (AsMatrix(out) && !Overlap(out, left) && !Overlap(out, right)) {
    RunGemms(left, right, out, stream);
  } else {
    const Tensor product = Empty(out.dims(), out.dtype(), out.place(), stream);
    RunGemms(left, right, product, stream);
    out.CopyFromAsync(product, stream);
  }
}

}  // namespace paddle_lite
