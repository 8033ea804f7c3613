#include "framework/distributed/fused/arguments.h"

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;

const Stream& CheckedStream(const Tensor& a, const FusedMatmulOptions& options) {
  CheckMatmulTensor(a, "The fused matmul's a", a);
  if (!IsGemmDType(a.dtype()) && !IsScaledDType(a.dtype())) {
    Fail(ErrorCode::kUnimplemented,
         "A fused matmul takes float32, float16, bfloat16, float8_e4m3fn and float8_e5m2, not ",
         a.dtype(), ". ", HowToGetFloat32(a.dtype()));
  }
  if (a.rank() < 2) {
    Fail(kInvalid, "A fused matmul's a is [..., m, k], not ", a.dims(), ". Reshape it to one row.");
  }
  return KernelStream(a.place(), options.stream);
}

void CheckPair(const Tensor& output, const Tensor& a, const Tensor& b) {
  CheckMatmulTensor(b, "The fused matmul's b", a);
  CheckMatmulTensor(output, "The fused matmul's output", a);
  if (b.rank() != 2) Fail(kInvalid, "A fused matmul's b is [k, n], not ", b.dims(), ".");
  if (IsScaledDType(a.dtype()) ? IsScaledDType(b.dtype()) && IsGemmDType(output.dtype())
                               : b.dtype() == a.dtype() && output.dtype() == a.dtype()) {
    return;
  }
  Fail(kInvalid, "Cannot multiply ", a.dtype(), " by ", b.dtype(), " into ", output.dtype(),
       ". Give all three one dtype, or multiply float8 (e4m3fn or e5m2) by float8 into float32, "
       "float16 or bfloat16.");
}

// A shard's product is written while later shards have yet to be read.
void RefuseOverlaps(std::span<const Tensor> outputs, const Tensor& a, std::span<const Tensor> bs,
                    const FusedMatmulOptions& options) {
  std::vector<Tensor> others(bs.begin(), bs.end());
  others.push_back(a);
  if (options.a_scale) others.push_back(*options.a_scale);
  others.insert(others.end(), options.b_scales.begin(), options.b_scales.end());
  const auto add = [&](const Tensor& output, std::string_view what) {
    CheckWritable(output, what);
    for (const Tensor& other : others) {
      if (!Overlap(output, other)) continue;
      Fail(kInvalid, what, " shares memory with another tensor of the call. Pass one from Empty.");
    }
    others.push_back(output);
  };
  for (const Tensor& output : outputs) add(output, "The fused matmul's output");
  if (options.gathered) add(*options.gathered, "options.gathered");
}

}  // namespace

FusedArguments::FusedArguments(std::span<const Tensor> outputs, const Tensor& left,
                               std::span<const Tensor> rights, const FusedMatmulOptions& options)
    : stream(CheckedStream(left, options)), dim(CheckedDim(options.dim, left.dims())), a{left} {
  // The other ranks could not tell what their results are worth.
  Operand::Read(left).ThrowIfFailed();
  if (outputs.size() != rights.size()) {
    Fail(kInvalid, "A fused matmul needs an output for each b, and has ", outputs.size(), " for ",
         rights.size(), ".");
  }
  const bool scaled = IsScaledDType(left.dtype());
  if (options.a_scale.has_value() != scaled ||
      options.b_scales.size() != (scaled ? rights.size() : 0)) {
    Fail(kInvalid, "Float8 tensors, and no others, need a_scale and one of b_scales for each b. ",
         "This call on ", left.dtype(), " has ", options.a_scale ? "an" : "no", " a_scale, and ",
         options.b_scales.size(), " b_scales for ", rights.size(), ".");
  }
  if (scaled) {
    a.scale = FullScale(*options.a_scale, With(left.dims(), last(), 1), "a_scale", left, stream);
    Operand::Read(*options.a_scale).ThrowIfFailed();
  }
  for (std::size_t i = 0; i < rights.size(); ++i) {
    CheckPair(outputs[i], left, rights[i]);
    Operand::Read(rights[i]).ThrowIfFailed();
    ScaledMatrix b = {rights[i]};
    if (scaled) {
      b.scale = FullScale(options.b_scales[i], {1, rights[i].dims()[1]}, "A scale in b_scales",
                          left, stream);
      Operand::Read(options.b_scales[i]).ThrowIfFailed();
    }
    bs.push_back(Widened(b, stream));
  }
  if (options.gathered) {
    CheckMatmulTensor(*options.gathered, "options.gathered", left);
    if (options.gathered->dtype() != left.dtype()) {
      Fail(kInvalid, "options.gathered is ", options.gathered->dtype(), ", and a is ", left.dtype(),
           ". They must match.");
    }
  }
  RefuseOverlaps(outputs, left, rights, options);
}

Tensor Part(const Tensor& tensor, int index, int count, int dim) {
  const std::int64_t length = tensor.dim(dim) / count;
  return tensor.Slice(index * length, (index + 1) * length, dim);
}

void CheckOutputDims(const Tensor& output, const Shape& expected, std::string_view what) {
  if (output.dims() == expected) return;
  Fail(kInvalid, what, " has shape ", output.dims(), ", and the result has shape ", expected, ".");
}

void CheckDepth(const ScaledMatrix& b, std::int64_t k) {
  if (b.values.dims()[0] == k) return;
  Fail(kInvalid, "The fused matmul's b has shape ", b.values.dims(), ", and needs ", k,
       " rows: one for each column of the whole a.");
}

}  // namespace paddle_lite::distributed
