#include "framework/interop/eigen_support.h"

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::eigen_detail {

void CheckView(const Tensor& tensor, const Shape& dims, int rank, bool has_stream) {
  if (is_gpu_place(tensor.place()) && !has_stream) {
    Fail(ErrorCode::kInvalidArgument, "An Eigen view of a tensor on ", tensor.place(),
         " needs the stream that its operator runs on. For the CPU, copy it with To(CPUPlace()).");
  }
  RefusePinned(tensor, "The tensor of this Eigen view");
  RefuseStorageOnly("An Eigen view", tensor.dtype());
  if (IsComplex(tensor.dtype())) {
    Fail(ErrorCode::kInvalidArgument, "An Eigen view does not take ", tensor.dtype(),
         ". Make an Eigen::TensorMap of the pointer that data<T> gives.");
  }
  if (!tensor.is_contiguous()) {
    Fail(ErrorCode::kInvalidArgument, "Eigen cannot view a tensor of shape ", tensor.dims(),
         " and strides ", tensor.strides(), ": it is not contiguous. View its Contiguous() copy.");
  }
  if (dims.size() != rank) {
    Fail(ErrorCode::kInvalidArgument, "An Eigen view of rank ", rank, " cannot have shape ", dims,
         ". Use EigenVector::Flatten, EigenMatrix::Reshape, or an EigenTensor of rank ",
         dims.size(), ".");
  }
  if (CheckedBytes(dims, tensor.dtype()) != tensor.nbytes()) {
    Fail(ErrorCode::kInvalidArgument, "Eigen cannot view shape ", tensor.dims(), " as shape ", dims,
         ": the numbers of elements differ.");
  }
}

Shape MatrixDims(const Tensor& tensor, int row_dims) {
  if (row_dims < 0 || row_dims > tensor.rank()) {
    Fail(ErrorCode::kOutOfRange, "Cannot make rows of the first ", row_dims,
         " dimensions of shape ", tensor.dims(), ". Pass 0 to ", tensor.rank(), ".");
  }
  Shape dims = {1, 1};
  for (int i = 0; i < tensor.rank(); ++i) dims[i < row_dims ? 0 : 1] *= tensor.dims()[i];
  return dims;
}

std::shared_ptr<void> SelectDevice(const Stream& stream) {
  if (IsHostStream(stream)) {
    Fail(ErrorCode::kInvalidArgument, "An EigenCUDADevice cannot run on a ", stream.place(),
         " stream. Pass a CUDA stream, or use EigenCPUDevice.");
  }
  return cuda::SelectDevice(stream.place().device());
}

int ForkDepth() { return paddle_lite::ForkDepth(); }

}  // namespace paddle_lite::eigen_detail
