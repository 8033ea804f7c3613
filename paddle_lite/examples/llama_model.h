// A Llama in float32, whose weights come from a WeightCache.
#pragma once

#include <paddle_lite/paddle_lite.h>

#include <cstdint>
#include <string>
#include <vector>

#include "llama_config.h"

namespace example {

namespace pl = paddle_lite;

class Llama {
 public:
  // Has room for the keys and values of `positions` tokens. Throws unless the checkpoint holds
  // just the weights that the config describes.
  Llama(LlamaConfig config, const pl::CheckpointReader& reader, pl::Place place,
        pl::WeightCacheOptions options, std::int64_t positions);

  // Takes the next tokens of the text, and returns the logits of the one after them. On a device
  // it queues the work and does not wait for it.
  pl::Tensor Forward(const std::vector<std::int64_t>& tokens);

  pl::WeightCacheStats stats() const { return weights_.stats(); }

 private:
  pl::Tensor Embed(const std::vector<std::int64_t>& tokens) const;
  pl::Tensor Norm(const pl::Tensor& x, const std::string& module) const;
  pl::Tensor Linear(const pl::Tensor& x, const std::string& module) const;
  pl::Tensor Attention(const pl::Tensor& x, std::int64_t layer) const;
  pl::Tensor FeedForward(const pl::Tensor& x, std::int64_t layer) const;

  LlamaConfig config_;
  pl::WeightCache weights_;
  pl::Stream stream_;
  std::string head_;
  pl::Tensor cosines_;  // [positions, head_dim], as Rotate takes them.
  pl::Tensor sines_;
  std::vector<pl::Tensor> keys_;  // For each layer, [positions, key_value_heads, head_dim].
  std::vector<pl::Tensor> values_;
  std::int64_t length_ = 0;  // The tokens taken so far.
};

}  // namespace example
