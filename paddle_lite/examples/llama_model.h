// A Llama in float32, whose weights come from a WeightCache.
#pragma once

#include <paddle_lite/paddle_lite.h>

#include <cstdint>
#include <optional>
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

  // Its graph refers to it.
  Llama(const Llama&) = delete;
  Llama& operator=(const Llama&) = delete;

  // Takes the next tokens of the text, and returns the logits of the one after them, which the next
  // call may overwrite. On a device it queues the work and does not wait for it.
  pl::Tensor Forward(const std::vector<std::int64_t>& tokens);

  pl::WeightCacheStats stats() const { return weights_.stats(); }
  bool replays_a_graph() const { return graph_.has_value(); }

 private:
  // Some tokens on their way through the model.
  struct Run {
    pl::Tensor tokens;
    pl::Tensor positions;
    std::int64_t keys;  // How many the last token looks at. The mask hides those not yet written.
  };

  pl::Tensor Upload(const std::vector<std::int64_t>& values) const;
  pl::Tensor Decode(std::int64_t token);
  pl::Tensor Logits(const Run& run) const;
  pl::Tensor Embed(const pl::Tensor& tokens) const;
  pl::Tensor Norm(const pl::Tensor& x, const std::string& module) const;
  pl::Tensor Linear(const pl::Tensor& x, const std::string& module) const;
  pl::Tensor Attention(const pl::Tensor& x, const Run& run, std::int64_t layer) const;
  pl::Tensor FeedForward(const pl::Tensor& x, std::int64_t layer) const;

  LlamaConfig config_;
  pl::WeightCache weights_;
  pl::Stream stream_;
  std::string head_;
  pl::Tensor cosines_;  // [positions, head_dim], as Rotate takes them.
  pl::Tensor sines_;
  std::vector<pl::Tensor> keys_;  // For each layer, [positions, key_value_heads, head_dim].
  std::vector<pl::Tensor> values_;
  pl::Tensor mask_;          // [positions]: 0 where there is a key, and else minus infinity.
  std::int64_t length_ = 0;  // The tokens taken so far.

  // If all the weights fit, a single token's step is a graph, from `step_` to `step_logits_`.
  bool resident_ = false;
  Run step_;
  pl::Tensor step_logits_;
  std::optional<pl::Graph> graph_;
};

}  // namespace example
