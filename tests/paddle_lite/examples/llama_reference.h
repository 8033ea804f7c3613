// A small Llama with random weights, computed by plain loops in float64.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "paddle_lite/paddle_lite.h"

namespace paddle_lite::test {

struct ReferenceLlama {
  // Rows of more than 128 elements take another path in Eigen's CUDA reductions.
  static constexpr int kHidden = 144, kIntermediate = 96, kVocabulary = 160, kLayers = 3;
  static constexpr int kHeads = 6;
  // With these, Llama 3's scaling keeps some frequencies, divides some and blends the others.
  static constexpr double kFactor = 8, kLowFactor = 1, kHighFactor = 4, kOriginalPositions = 64;

  // These are what a config means by leaving them out.
  int key_value_heads = kHeads;
  int head_dim = kHidden / kHeads;
  double epsilon = 1e-6;
  double theta = 10000;
  bool llama3_scaling = false;
  bool tied = false;

  // Float64, with values that bfloat16 holds exactly.
  std::map<std::string, Tensor> Weights() const;
  // Those that follow each token. It keeps no cache between calls.
  std::vector<std::vector<double>> Logits(const std::vector<std::int64_t>& tokens) const;
};

}  // namespace paddle_lite::test
