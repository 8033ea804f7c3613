// The operators that an application brings. Each takes tensors on the CPU or on one device, and
// runs on the stream of that place's context. They share a file because Eigen is slow to compile.
#pragma once

#include <paddle_lite/paddle_lite.h>

namespace example {

namespace pl = paddle_lite;

// For train_classifier, whose activations and their gradients are bfloat16 matrices.

// On a GPU, Eigen sums longer rows with atomics, whose order changes the bits from run to run.
inline constexpr int kMaxClasses = 128;

// Adds the row `bias` to each row of `x`, and raises what is below `floor` to it: 0 makes a ReLU.
void AddBias(const pl::Tensor& x, const pl::Tensor& bias, float floor);

// Zeroes `gradient` wherever the ReLU's `output` was zero.
void ReluBackward(const pl::Tensor& gradient, const pl::Tensor& output);

// Returns each row's loss against the one-hot `targets`, both float32, and overwrites `logits`
// with the gradient of `scale` times their sum.
pl::Tensor SoftmaxCrossEntropy(const pl::Tensor& logits, const pl::Tensor& targets, float scale);

// One step of gradient descent with momentum, all in float32.
void MomentumStep(const pl::Tensor& weights, const pl::Tensor& velocity, const pl::Tensor& gradient,
                  float momentum, float rate);

// For llama, all in float32.

// Adds `y` to `x`.
void Add(const pl::Tensor& x, const pl::Tensor& y);

// Divides each row of `x` by its root mean square, and multiplies it by `weight`.
pl::Tensor RmsNorm(const pl::Tensor& x, const pl::Tensor& weight, float epsilon);

// Rotary embedding of [tokens, heads, n]: each head times `cosines`, plus the head with its halves
// swapped times `sines`. Both tables are [tokens, n].
pl::Tensor Rotate(const pl::Tensor& x, const pl::Tensor& cosines, const pl::Tensor& sines);

// Adds `mask` to each row of `x`, and overwrites the row with the softmax of `scale` times that.
// `scale` is positive.
void Softmax(const pl::Tensor& x, const pl::Tensor& mask, float scale);

// Overwrites `gate` with SiLU(gate) times `up`.
void SwiGlu(const pl::Tensor& gate, const pl::Tensor& up);

}  // namespace example
