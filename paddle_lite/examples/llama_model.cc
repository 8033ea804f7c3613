#include "llama_model.h"

#include <cmath>
#include <functional>
#include <numeric>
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

// Returns their bytes in float32. A weight that went unused, such as a bias, would give wrong
// tokens and no error.
std::size_t CheckWeights(const LlamaConfig& config, const pl::CheckpointReader& reader,
                         const std::string& head) {
  std::set<std::string> used;
  std::size_t bytes = 0;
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
    if (!used.insert(name).second) return;
    bytes += std::accumulate(dims.begin(), dims.end(), sizeof(float), std::multiplies());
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
  return bytes;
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
  resident_ = CheckWeights(config_, reader, head_) <= options.budget;
  std::tie(cosines_, sines_) = RotationTables(config_.frequencies, positions, place);
  const pl::Shape dims = {positions, config_.key_value_heads, config_.head_dim};
  for (std::int64_t layer = 0; layer < config_.layers; ++layer) {
    keys_.push_back(pl::Zeros(dims, kFloat, place));
    values_.push_back(pl::Zeros(dims, kFloat, place));
  }
  mask_ = pl::Full({positions}, -INFINITY, kFloat, place);
  step_ = {Upload({0}), Upload({0}), positions};
}

pl::Tensor Llama::Forward(const std::vector<std::int64_t>& tokens) {
  const std::int64_t count = std::ssize(tokens);
  mask_.Slice(length_, length_ + count).Fill(0);
  std::vector<std::int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), length_);
  pl::Tensor logits = resident_ && count == 1
                          ? Decode(tokens[0])
                          : Logits({Upload(tokens), Upload(positions), length_ + count});
  length_ += count;
  return logits;
}

// Unlike FromVector, it does not wait for the stream.
pl::Tensor Llama::Upload(const std::vector<std::int64_t>& values) const {
  return pl::Wrap(values.data(), {std::ssize(values)}, pl::DType::kInt64, pl::CPUPlace())
      .CopyToAsync(weights_.place(), stream_);
}

// A graph repeats the same work on the same memory. So the token and its position are in tensors,
// and it looks at all the keys. It holds every weight that it uses.
pl::Tensor Llama::Decode(std::int64_t token) {
  if (!graph_) graph_ = pl::Graph::Capture(stream_, [this] { step_logits_ = Logits(step_); });
  step_.tokens.Fill(token);
  step_.positions.Fill(length_);
  graph_->Launch();
  return step_logits_;
}

pl::Tensor Llama::Logits(const Run& run) const {
  const pl::Tensor x = Embed(run.tokens);
  for (std::int64_t layer = 0; layer < config_.layers; ++layer) {
    Add(x, Attention(Norm(x, InLayer(layer, "input_layernorm")), run, layer));
    Add(x, FeedForward(Norm(x, InLayer(layer, "post_attention_layernorm")), layer));
  }
  return Linear(Norm(x[-1].Unsqueeze(0), "model.norm"), head_);
}

// Only these three touch weights. Each holds one, for one operator, so the cache is free to evict
// all the others, and the budget need only fit the largest.

pl::Tensor Llama::Embed(const pl::Tensor& tokens) const {
  return pl::IndexSelect(weights_.Get(std::string(kEmbedding) + ".weight"), tokens);
}

pl::Tensor Llama::Norm(const pl::Tensor& x, const std::string& module) const {
  return RmsNorm(x, weights_.Get(module + ".weight"), config_.norm_epsilon);
}

pl::Tensor Llama::Linear(const pl::Tensor& x, const std::string& module) const {
  return pl::Matmul(x, weights_.Get(module + ".weight").Transpose(0, 1));
}

pl::Tensor Llama::Attention(const pl::Tensor& x, const Run& run, std::int64_t layer) const {
  const std::int64_t count = x.dim(0);
  const auto project = [&](const std::string& module) {
    return Linear(x, InLayer(layer, module)).Reshape({count, -1, config_.head_dim});
  };
  const pl::Tensor cosines = pl::IndexSelect(cosines_, run.positions);
  const pl::Tensor sines = pl::IndexSelect(sines_, run.positions);
  const pl::Tensor queries = Rotate(project("self_attn.q_proj"), cosines, sines);
  pl::IndexCopy(keys_[layer], run.positions, Rotate(project("self_attn.k_proj"), cosines, sines));
  pl::IndexCopy(values_[layer], run.positions, project("self_attn.v_proj"));

  // A token at a time, each with the keys up to its own. The heads that share a key are the rows of
  // one matrix.
  const pl::Shape groups = {config_.key_value_heads, -1, config_.head_dim};
  const pl::Tensor mixed = pl::Empty(queries.dims(), kFloat, x.place());
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t seen = run.keys - count + i + 1;
    const pl::Tensor keys = keys_[layer].Slice(0, seen).Permute({1, 2, 0});
    const pl::Tensor values = values_[layer].Slice(0, seen).Permute({1, 0, 2});
    const pl::Tensor scores = pl::Matmul(queries[i].Reshape(groups), keys);
    Softmax(scores.Reshape({config_.heads, -1}), mask_.Slice(0, seen),
            1 / std::sqrt(config_.head_dim));
    pl::Matmul(scores, values, {.out = mixed[i].Reshape(groups)});
  }
  return Linear(mixed.Reshape({count, -1}), InLayer(layer, "self_attn.o_proj"));
}

pl::Tensor Llama::FeedForward(const pl::Tensor& x, std::int64_t layer) const {
  const pl::Tensor gate = Linear(x, InLayer(layer, "mlp.gate_proj"));
  SwiGlu(gate, Linear(x, InLayer(layer, "mlp.up_proj")));
  return Linear(gate, InLayer(layer, "mlp.down_proj"));
}

}  // namespace example
