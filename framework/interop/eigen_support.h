// The part of <paddle_lite/eigen.h> that is compiled into the library. Applications do not call it.
#pragma once

#include <memory>

#include "../../platform/export.h"
#include "../../platform/stream.h"
#include "../tensor/tensor.h"

namespace paddle_lite::eigen_detail {

// Throws unless Eigen can view the tensor's elements as `dims`, which number `rank`.
PADDLE_LITE_API void CheckView(const Tensor& tensor, const Shape& dims, int rank, bool has_stream);

// Two dimensions: the product of the tensor's first `row_dims`, and that of the rest.
PADDLE_LITE_API Shape MatrixDims(const Tensor& tensor, int row_dims);

// Makes the stream's device current on this thread, until the result is dropped there. Throws for
// a host stream.
PADDLE_LITE_API std::shared_ptr<void> SelectDevice(const Stream& stream);

// The number of forks between the program's start and this process.
PADDLE_LITE_API int ForkDepth();

}  // namespace paddle_lite::eigen_detail
