// The operators that an application brings. Each takes tensors on the CPU or on one device, and
// runs on the stream of that place's context. Activations and their gradients are bfloat16
// matrices.
#pragma once

#include <paddle_lite/paddle_lite.h>

namespace example {

namespace pl = paddle_lite;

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

}  // namespace example
