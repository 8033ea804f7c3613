#include "llama_model.h"

#include <cmath>
#include <set>
#include <sstream>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "operators.h"

namespace example {
namespace {

constexpr pl::DType kFloat = pl::DType::kFloat32;
constexpr const char* kEmbedding = "model.embed_tokens";

std::string InLayer(std::int64_t layer, const std::string& module) {
  return "model.layers." + std::to_string(layer) + "." + module;
}

// A weight that went unused, such as a bias, would give wrong tokens and no error.
void CheckWeights(const LlamaConfig& config, const pl::CheckpointReader& reader,
                  const std::string& head) {
  std::set<std::string> used;
  const auto expect = [&](const std::string& module, const pl::Shape& dims) {
    const std::string name = module + ".weight";
    const pl::DType dtype = reader.dtype(name);
    const bool quantised = !pl::IsFloating(dtype) || pl::SizeOf(dtype) < 2;
    if (quantised || reader.dims(name) != dims) {
      std::ostringstream message;
      message << name << " is " << dtype << " " << reader.dims(name) << ", and the config needs "
              << dims << " in floats of 16 bits or more.";
      throw std::runtime_error(message.str());
    }
    used.insert(name);
  };
  const std::int64_t hidden = config.hidden;
  expect(kEmbedding, {config.vocabulary, hidden});
  for (std::int64_t i = 0; i < config.layers; ++i) {
    expect(InLayer(i, "input_layernorm"), {hidden});
    expect(InLayer(i, "self_attn.q_proj"), {config.heads * config.head_dim, hidden});
    expect(InLayer(i, "self_attn.k_proj"), {config.key_value_heads * config.head_dim, hidden});
    expect(InLayer(i, "self_attn.v_proj"), {config.key_value_heads * config.head_dim, hidden});
    expect(InLayer(i, "self_attn.o_proj"), {hidden, config.heads * config.head_dim});
    expect(InLayer(i, "post_attention_layernorm"), {hidden});
    expect(InLayer(i, "mlp.gate_proj"), {config.intermediate, hidden});
    expect(InLayer(i, "mlp.up_proj"), {config.intermediate, hidden});
    expect(InLayer(i, "mlp.down_proj"), {hidden, config.intermediate});
  }
  expect("model.norm", {hidden});
  expect(head, {config.vocabulary, hidden});

  for (const std::string& name : reader.names()) {
    // Old checkpoints store the frequencies, which follow from the config.
    if (used.contains(name) || name.ends_with("rotary_emb.inv_freq")) continue;
    throw std::runtime_error("The checkpoint has " + name + ", which this Llama would not use.");
  }
}

pl::WeightCacheOptions InFloat32(pl::WeightCacheOptions options) {
  options.dtype = kFloat;
  return options;
}

// Returns the cosines and the sines. Element i of a head is paired with i + head_dim / 2.
std::pair<pl::Tensor, pl::Tensor> RotationTables(const std::vector<double>& frequencies,
                                                 std::int64_t positions, pl::Place place) {
  std::vector<float> cosines;
  std::vector<float> sines;
  for (std::int64_t position = 0; position < positions; ++position) {
    for (const double sign : {-1, 1}) {
      for (const double frequency : frequencies) {
        cosines.push_back(std::cos(position * frequency));
        sines.push_back(sign * std::sin(position * frequency));
      }
    }
  }
  return {pl::FromVector(cosines, place).Reshape({positions, -1}),
          pl::FromVector(sines, place).Reshape({positions, -1})};
}

}  // namespace

Llama::Llama(LlamaConfig config, const pl::CheckpointReader& reader, pl::Place place,
             pl::WeightCacheOptions options, std::int64_t positions)
    : config_(std::move(config)),
      weights_(reader, place, InFloat32(options)),
      stream_(pl::DeviceContextPool::Instance().Get(place).stream()),
      head_(config_.tied_head && !reader.contains("lm_head.weight") ? kEmbedding : "lm_head") {
  CheckWeights(config_, reader, head_);
  std::tie(cosines_, sines_) = RotationTables(config_.frequencies, positions, place);
  const pl::Shape dims = {positions, config_.key_value_heads, config_.head_dim};
  for (std::int64_t layer = 0; layer < config_.layers; ++layer) {
    keys_.push_back(pl::Empty(dims, kFloat, place));
    values_.push_back(pl::Empty(dims, kFloat, place));
  }
}

pl::Tensor Llama::Forward(const std::vector<std::int64_t>& tokens) {
  const pl::Tensor x = Embed(tokens);
  for (std::int64_t layer = 0; layer < config_.layers; ++layer) {
    Add(x, Attention(Norm(x, InLayer(layer, "input_layernorm")), layer));
    Add(x, FeedForward(Norm(x, InLayer(layer, "post_attention_layernorm")), layer));
  }
  const std::int64_t count = x.dims()[0];
  length_ += count;
  return Linear(Norm(x.Slice(count - 1, count), "model.norm"), head_);
}

// Only these three touch weights. Each holds one, for one operator, so the cache is free to evict
// all the others, and the budget need only fit the largest.

pl::Tensor Llama::Embed(const std::vector<std::int64_t>& tokens) const {
  const pl::Tensor table = weights_.Get(std::string(kEmbedding) + ".weight");
  pl::Tensor x = pl::Empty({std::ssize(tokens), config_.hidden}, kFloat, weights_.place());
  for (std::int64_t i = 0; i < std::ssize(tokens); ++i) {
    x.Slice(i, i + 1).CopyFromAsync(table.Slice(tokens[i], tokens[i] + 1), stream_);
  }
  return x;
}

pl::Tensor Llama::Norm(const pl::Tensor& x, const std::string& module) const {
  return RmsNorm(x, weights_.Get(module + ".weight"), config_.norm_epsilon);
}

pl::Tensor Llama::Linear(const pl::Tensor& x, const std::string& module) const {
  return pl::Matmul(x, weights_.Get(module + ".weight").Transpose(0, 1));
}

pl::Tensor Llama::Attention(const pl::Tensor& x, std::int64_t layer) const {
  const std::int64_t count = x.dims()[0];
  const std::int64_t end = length_ + count;
  const auto project = [&](const std::string& module) {
    return Linear(x, InLayer(layer, module)).Reshape({count, -1, config_.head_dim});
  };
  const auto rotate = [&](const pl::Tensor& heads) {
    return Rotate(heads, cosines_.Slice(length_, end), sines_.Slice(length_, end));
  };
  const pl::Tensor queries = rotate(project("self_attn.q_proj"));
  keys_[layer].Slice(length_, end).CopyFromAsync(rotate(project("self_attn.k_proj")), stream_);
  values_[layer].Slice(length_, end).CopyFromAsync(project("self_attn.v_proj"), stream_);

  // A token at a time needs no mask. The heads that share a key are the rows of one matrix.
  const pl::Shape groups = {config_.key_value_heads, -1, config_.head_dim};
  const pl::Tensor mixed = pl::Empty(queries.dims(), kFloat, x.place());
  for (std::int64_t i = 0; i < count; ++i) {
    const pl::Tensor keys = keys_[layer].Slice(0, length_ + i + 1).Permute({1, 2, 0});
    const pl::Tensor values = values_[layer].Slice(0, length_ + i + 1).Permute({1, 0, 2});
    const pl::Tensor scores = pl::Matmul(queries.Slice(i, i + 1).Reshape(groups), keys);
    Softmax(scores.Reshape({config_.heads, -1}), 1 / std::sqrt(config_.head_dim));
    pl::Matmul(scores, values, {.out = mixed.Slice(i, i + 1).Reshape(groups)});
  }
  return Linear(mixed.Reshape({count, -1}), InLayer(layer, "self_attn.o_proj"));
}

pl::Tensor Llama::FeedForward(const pl::Tensor& x, std::int64_t layer) const {
  const pl::Tensor gate = Linear(x, InLayer(layer, "mlp.gate_proj"));
  SwiGlu(gate, Linear(x, InLayer(layer, "mlp.up_proj")));
  return Linear(gate, InLayer(layer, "mlp.down_proj"));
}

}  // namespace example
