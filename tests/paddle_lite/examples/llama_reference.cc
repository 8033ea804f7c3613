#include "tests/paddle_lite/examples/llama_reference.h"

#include <cmath>
#include <numbers>

#include "tests/paddle_lite/examples/launch.h"

namespace paddle_lite::test {
namespace {

using Doubles = std::vector<double>;

Doubles MatrixTimes(const Tensor& matrix, const Doubles& x) {
  const auto* element = matrix.data<const double>();
  Doubles y(matrix.dims()[0]);
  const double* const end = x.data() + x.size();
  for (double& sum : y) {
    for (const double* value = x.data(); value != end; ++value) sum += *element++ * *value;
  }
  return y;
}

Doubles Normalised(Doubles x, const Tensor& weight, double epsilon) {
  double squares = 0;
  for (const double value : x) squares += value * value;
  const auto* const gains = weight.data<const double>();
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] *= gains[i] / std::sqrt(squares / x.size() + epsilon);
  }
  return x;
}

double FrequencyOfPair(const ReferenceLlama& llama, int pair) {
  using L = ReferenceLlama;
  const double frequency = 1 / std::pow(llama.theta, 2.0 * pair / llama.head_dim);
  const double wavelength = 2 * std::numbers::pi / frequency;
  if (!llama.llama3_scaling || wavelength < L::kOriginalPositions / L::kHighFactor) {
    return frequency;
  }
  if (wavelength > L::kOriginalPositions / L::kLowFactor) return frequency / L::kFactor;
  const double smooth =
      (L::kOriginalPositions / wavelength - L::kLowFactor) / (L::kHighFactor - L::kLowFactor);
  return (1 - smooth) * frequency / L::kFactor + smooth * frequency;
}

Doubles Rotated(const ReferenceLlama& llama, Doubles heads, std::size_t position) {
  const int half = llama.head_dim / 2;
  for (std::size_t head = 0; head < heads.size(); head += llama.head_dim) {
    for (int pair = 0; pair < half; ++pair) {
      const double angle = position * FrequencyOfPair(llama, pair);
      const double first = heads[head + pair];
      const double second = heads[head + pair + half];
      heads[head + pair] = first * std::cos(angle) - second * std::sin(angle);
      heads[head + pair + half] = second * std::cos(angle) + first * std::sin(angle);
    }
  }
  return heads;
}

Doubles Attended(const ReferenceLlama& llama, const Doubles& query,
                 const std::vector<Doubles>& keys, const std::vector<Doubles>& values) {
  const int n = llama.head_dim;
  Doubles mixed(query.size());
  for (int head = 0; head < ReferenceLlama::kHeads; ++head) {
    const int shared = head * llama.key_value_heads / ReferenceLlama::kHeads;
    double total = 0;
    for (std::size_t t = 0; t < keys.size(); ++t) {
      double score = 0;
      for (int i = 0; i < n; ++i) score += query[head * n + i] * keys[t][shared * n + i];
      const double share = std::exp(score / std::sqrt(n));
      for (int i = 0; i < n; ++i) mixed[head * n + i] += share * values[t][shared * n + i];
      total += share;
    }
    for (int i = 0; i < n; ++i) mixed[head * n + i] /= total;
  }
  return mixed;
}

void Accumulate(Doubles& x, const Doubles& y) {
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += y[i];
}

}  // namespace

std::map<std::string, Tensor> ReferenceLlama::Weights() const {
  std::map<std::string, Tensor> weights;
  const auto add = [&](const std::string& module, const Shape& dims) {
    const bool gains = dims.size() == 1;
    const Doubles values =
        RandomValues(gains ? dims[0] : dims[0] * dims[1], weights.size() + 1, gains ? 2 : 0.125);
    weights[module + ".weight"] = FromVector(values, kCpu).Reshape(dims);
  };
  add("model.embed_tokens", {kVocabulary, kHidden});
  for (int i = 0; i < kLayers; ++i) {
    const std::string layer = "model.layers." + std::to_string(i);
    add(layer + ".input_layernorm", {kHidden});
    add(layer + ".self_attn.q_proj", {kHeads * head_dim, kHidden});
    add(layer + ".self_attn.k_proj", {key_value_heads * head_dim, kHidden});
    add(layer + ".self_attn.v_proj", {key_value_heads * head_dim, kHidden});
    add(layer + ".self_attn.o_proj", {kHidden, kHeads * head_dim});
    add(layer + ".post_attention_layernorm", {kHidden});
    add(layer + ".mlp.gate_proj", {kIntermediate, kHidden});
    add(layer + ".mlp.up_proj", {kIntermediate, kHidden});
    add(layer + ".mlp.down_proj", {kHidden, kIntermediate});
  }
  add("model.norm", {kHidden});
  if (!tied) add("lm_head", {kVocabulary, kHidden});
  return weights;
}

std::vector<Doubles> ReferenceLlama::Logits(const std::vector<std::int64_t>& tokens) const {
  const std::map<std::string, Tensor> weights = Weights();
  const Tensor& table = weights.at("model.embed_tokens.weight");
  std::vector<Doubles> states;
  states.reserve(tokens.size());
  for (const std::int64_t id : tokens) states.push_back(ToVector<double>(table.Slice(id, id + 1)));

  for (int layer = 0; layer < kLayers; ++layer) {
    const auto weight = [&](const std::string& module) {
      return weights.at("model.layers." + std::to_string(layer) + "." + module + ".weight");
    };
    std::vector<Doubles> keys, values;
    for (std::size_t t = 0; t < states.size(); ++t) {
      Doubles x = Normalised(states[t], weight("input_layernorm"), epsilon);
      const Doubles query = Rotated(*this, MatrixTimes(weight("self_attn.q_proj"), x), t);
      keys.push_back(Rotated(*this, MatrixTimes(weight("self_attn.k_proj"), x), t));
      values.push_back(MatrixTimes(weight("self_attn.v_proj"), x));
      const Doubles mixed = Attended(*this, query, keys, values);
      Accumulate(states[t], MatrixTimes(weight("self_attn.o_proj"), mixed));

      x = Normalised(states[t], weight("post_attention_layernorm"), epsilon);
      const Doubles gate = MatrixTimes(weight("mlp.gate_proj"), x);
      Doubles up = MatrixTimes(weight("mlp.up_proj"), x);
      for (int i = 0; i < kIntermediate; ++i) up[i] *= gate[i] / (1 + std::exp(-gate[i]));
      Accumulate(states[t], MatrixTimes(weight("mlp.down_proj"), up));
    }
  }
  for (Doubles& state : states) {
    state = MatrixTimes(tied ? table : weights.at("lm_head.weight"),
                        Normalised(state, weights.at("model.norm.weight"), epsilon));
  }
  return states;
}

}  // namespace paddle_lite::test
