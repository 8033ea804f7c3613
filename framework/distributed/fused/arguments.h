#pragma once

#include <span>
#include <vector>

#include "framework/distributed/fused_matmul.h"
#include "framework/ops/internal.h"

namespace paddle_lite::distributed {

// A fused matmul's arguments. The constructor checks all but the lengths of the dimensions that
// depend on the collective.
struct FusedArguments {
  FusedArguments(std::span<const Tensor> outputs, const Tensor& a, std::span<const Tensor> bs,
                 const FusedMatmulOptions& options);

  Place place() const { return a.values.place(); }
  int last() const { return a.values.rank() - 1; }

  Stream stream;
  int dim;  // From 0.
  ScaledMatrix a;
  std::vector<ScaledMatrix> bs;  // Widened.
};

// Part `index` of `count` equal ones along `dim`.
Tensor Part(const Tensor& tensor, int index, int count, int dim);

// Throws unless `output` has the `expected` dims. `what` starts the sentence.
void CheckOutputDims(const Tensor& output, const Shape& expected, std::string_view what);

// Throws unless `b` has `k` rows.
void CheckDepth(const ScaledMatrix& b, std::int64_t k);

}  // namespace paddle_lite::distributed
