// A matmul joined with the collective before or after it, so that each shard is multiplied while
// others are on their way.
//
// `a` is [..., m, k] and each `b` is [k, n], with any strides, all on the CPU or on this rank's
// device. Either they and the outputs share one of float32, float16 and bfloat16, or they are
// float8, with scales, and the outputs are any of those three. Sums are kept in float32. An output
// is overwritten, and overlaps no other tensor of the call. ProcessGroup's rules for calls apply.
#pragma once

#include <optional>
#include <vector>

#include "../../platform/export.h"
#include "../tensor/tensor.h"
#include "../tensor/tensor_list.h"
#include "process_group.h"

namespace paddle_lite {

struct FusedMatmulOptions {
  // Where the shards of `a` join, or where the product splits. A negative one counts from the end.
  int dim = 0;
  // For float8: what this rank's `a` is multiplied by. One float32, or [..., m, 1] for each row.
  std::optional<Tensor> a_scale = std::nullopt;
  // Likewise for each `b`: one float32, or [1, n] for each column.
  std::vector<Tensor> b_scales = {};
  // Only for AllGatherMatmul: an output that receives the joined `a`.
  std::optional<Tensor> gathered = std::nullopt;
  // Whether to go shard by shard, which only the symmetric backend can. By default, unless the
  // shards are thin.
  std::optional<bool> pipelined = std::nullopt;
  // By default, that of the place's context.
  std::optional<Stream> stream = std::nullopt;
};

// Joins the ranks' `a` in rank order, and writes its product with each of `bs` to the output at the
// same position. The ranks' `bs` may differ in number and in n.
PADDLE_LITE_API void AllGatherMatmul(const TensorList& outputs, const Tensor& a,
                                     const TensorList& bs, const ProcessGroup& group,
                                     const FusedMatmulOptions& options = {});

// Splits each rank's product into group.size() equal parts, and gives rank r the sum or the average
// of the parts r. The ranks may differ in k.
PADDLE_LITE_API void MatmulReduceScatter(const Tensor& output, const Tensor& a, const Tensor& b,
                                         const ProcessGroup& group, ReduceOp op = ReduceOp::kSum,
                                         const FusedMatmulOptions& options = {});

}  // namespace paddle_lite
