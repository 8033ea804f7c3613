// nvcc compiles this file where there is CUDA, and the C++ compiler where there is none.
#define EIGEN_NO_DEBUG  // Or a debug build would have assertions inside its kernels.

#include "operators.h"

#include <paddle_lite/eigen.h>

#include <stdexcept>

namespace example {
namespace {

using Bf16 = pl::BFloat16;
using Dims = Eigen::array<Eigen::Index, 2>;

const pl::Stream& StreamOf(const pl::Tensor& tensor) {
  return pl::DeviceContextPool::Instance().Get(tensor.place()).stream();
}

// A view made with a stream orders that stream after earlier use, an upload on another included.
template <typename T>
auto Matrix(const pl::Tensor& tensor) {
  return pl::EigenMatrix<T>::From(tensor, StreamOf(tensor));
}
template <typename T>
auto Flat(const pl::Tensor& tensor) {
  return pl::EigenVector<T>::Flatten(tensor, StreamOf(tensor));
}
template <typename T, int D>
auto View(const pl::Tensor& tensor, const pl::Shape& dims) {
  return pl::EigenTensor<T, D>::From(tensor, dims, StreamOf(tensor));
}

// A matrix as [rows, columns, 1]. On a GPU, Eigen reduces a long last dimension with atomics, whose
// order changes the bits from run to run, and a middle one in order.
auto Rows(const pl::Tensor& matrix) {
  return View<const float, 3>(matrix, {matrix.dim(0), matrix.dim(1), 1});
}

// Evaluates `view = value` on the place of `tensor`.
template <typename Map, typename Expression>
void Assign([[maybe_unused]] const pl::Tensor& tensor, Map view, const Expression& value) {
#ifdef __CUDACC__
  if (pl::is_gpu_place(tensor.place())) {
    const pl::EigenCUDADevice device(StreamOf(tensor));
    view.device(device.get()) = value;
    const cudaError_t status = cudaGetLastError();
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
    return;
  }
#endif
  view = value;  // On one thread. Large tensors would use a pl::EigenCPUDevice.
}

}  // namespace

void AddBias(const pl::Tensor& x, const pl::Tensor& bias, float floor) {
  const auto biases = Matrix<const Bf16>(bias);
  const auto values = Matrix<Bf16>(x);
  Assign(x, values,
         (values.cast<float>() + biases.cast<float>().broadcast(Dims{x.dim(0), 1}))
             .cwiseMax(floor)
             .cast<Eigen::bfloat16>());
}

void ReluBackward(const pl::Tensor& gradient, const pl::Tensor& output) {
  const auto y = Flat<const Bf16>(output);
  const auto dy = Flat<Bf16>(gradient);
  Assign(gradient, dy, (y.cast<float>() > 0.0F).select(dy, y));
}

pl::Tensor SoftmaxCrossEntropy(const pl::Tensor& logits, const pl::Tensor& targets, float scale) {
  const std::int64_t rows = logits.dim(0);
  const Eigen::array<int, 1> each_row = {1};
  const Dims across = {1, logits.dim(1)};
  const pl::Tensor shift = pl::Empty({rows, 1}, pl::DType::kFloat32, logits.place());
  pl::Tensor losses = pl::Empty({rows}, pl::DType::kFloat32, logits.place());
  const auto t = Matrix<const float>(targets);
  const auto z = Matrix<Bf16>(logits);
  const auto s = Matrix<float>(shift);
  const auto shifted = z.cast<float>() - s.broadcast(across);

  // Shifting by the maximum keeps exp in range, and the second shift leaves log probabilities.
  const auto flat = Flat<float>(shift);
  Assign(shift, flat, z.cast<float>().maximum(each_row));
  Assign(losses, Flat<float>(losses), shifted.exp().sum(each_row).log());
  Assign(shift, flat, flat + Flat<const float>(losses));
  Assign(losses, Flat<float>(losses), -(shifted * t).sum(each_row));
  Assign(logits, z, ((shifted.exp() - t) * scale).cast<Eigen::bfloat16>());
  return losses;
}

void MomentumStep(const pl::Tensor& weights, const pl::Tensor& velocity, const pl::Tensor& gradient,
                  float momentum, float rate) {
  const auto v = Flat<float>(velocity), w = Flat<float>(weights);
  Assign(velocity, v, v * momentum + Flat<const float>(gradient));
  Assign(weights, w, w - v * rate);
}

void Add(const pl::Tensor& x, const pl::Tensor& y) {
  const auto sum = Flat<float>(x);
  Assign(x, sum, sum + Flat<const float>(y));
}

pl::Tensor RmsNorm(const pl::Tensor& x, const pl::Tensor& weight, float epsilon) {
  const std::int64_t rows = x.dim(0);
  const std::int64_t columns = x.dim(1);
  const Eigen::array<int, 1> each_row = {1};
  const pl::Tensor roots = pl::Empty({rows, 1}, x.dtype(), x.place());
  pl::Tensor y = pl::Empty(x.dims(), x.dtype(), x.place());
  Assign(roots, Matrix<float>(roots), (Rows(x).square().mean(each_row) + epsilon).sqrt());
  Assign(y, Matrix<float>(y),
         Matrix<const float>(x) / Matrix<const float>(roots).broadcast(Dims{1, columns}) *
             View<const float, 2>(weight, {1, columns}).broadcast(Dims{rows, 1}));
  return y;
}

pl::Tensor Rotate(const pl::Tensor& x, const pl::Tensor& cosines, const pl::Tensor& sines) {
  const pl::Shape halves = {x.dim(0), x.dim(1), 2, x.dim(2) / 2};
  const pl::Shape table = {halves[0], 1, 2, halves[3]};
  const Eigen::array<Eigen::Index, 4> each_head = {1, halves[1], 1, 1};
  const Eigen::array<bool, 4> swap = {false, false, true, false};
  const auto heads = View<const float, 4>(x, halves);
  pl::Tensor y = pl::Empty(x.dims(), x.dtype(), x.place());
  Assign(y, View<float, 4>(y, halves),
         heads * View<const float, 4>(cosines, table).broadcast(each_head) +
             heads.reverse(swap) * View<const float, 4>(sines, table).broadcast(each_head));
  return y;
}

void Softmax(const pl::Tensor& x, const pl::Tensor& mask, float scale) {
  const Eigen::array<int, 1> each_row = {1};
  const pl::Tensor reduced = pl::Empty({x.dim(0), 1}, x.dtype(), x.place());
  const auto z = Matrix<float>(x);
  const auto column = Matrix<float>(reduced);
  const auto across = column.broadcast(Dims{1, x.dim(1)});
  Assign(x, z, z + Matrix<const float>(mask.Unsqueeze(0)).broadcast(Dims{x.dim(0), 1}));
  Assign(reduced, column, Rows(x).maximum(each_row));
  Assign(x, Matrix<float>(x), ((z - across) * scale).exp());
  Assign(reduced, column, Rows(x).sum(each_row));
  Assign(x, Matrix<float>(x), z / across);
}

void SwiGlu(const pl::Tensor& gate, const pl::Tensor& up) {
  const auto g = Flat<float>(gate);
  Assign(gate, g, g / ((-g).exp() + 1.0F) * Flat<const float>(up));
}

}  // namespace example
