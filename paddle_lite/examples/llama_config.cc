#include "llama_config.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numbers>
#include <stdexcept>
#include <string>

namespace example {
namespace {

using Json = nlohmann::json;

// Far above any model's sizes, and low enough that no product of them overflows.
constexpr std::int64_t kMaxSize = 1 << 30;

Json ReadJson(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) {
    throw std::runtime_error("Cannot open " + path.string() + ". --model takes a model's folder.");
  }
  Json json = Json::parse(file, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) throw std::runtime_error(path.string() + " is not a JSON object.");
  return json;
}

// An absent key and a null mean the same. The fallbacks that callers give are transformers' own.
Json Find(const Json& object, const char* key, const Json& fallback = {}) {
  return object.contains(key) && !object.at(key).is_null() ? object.at(key) : fallback;
}

[[noreturn]] void Refuse(const std::string& key, const Json& value, const std::string& wanted) {
  throw std::runtime_error("The config's " + key + " is " +
                           (value.is_null() ? "missing" : value.dump()) +
                           ", and this example needs " + wanted + ".");
}

void RequireDefault(const Json& object, const char* key, const Json& wanted) {
  const Json value = Find(object, key, wanted);
  if (value != wanted) Refuse(key, value, wanted.dump());
}

std::int64_t Size(const Json& object, const char* key, const Json& fallback = {}) {
  const Json value = Find(object, key, fallback);
  if (!value.is_number_integer() || value < 1 || value > kMaxSize) {
    Refuse(key, value, "a whole number from 1 to " + std::to_string(kMaxSize));
  }
  return value;
}

double Positive(const Json& object, const char* key, const Json& fallback = {}) {
  const Json value = Find(object, key, fallback);
  if (!value.is_number() || value <= 0) Refuse(key, value, "a number above 0");
  return value;
}

void RequirePlainLlama(const Json& config) {
  const Json type = Find(config, "model_type");
  if (type != "llama") Refuse("model_type", type, "\"llama\"");
  RequireDefault(config, "hidden_act", "silu");
  RequireDefault(config, "attention_bias", false);
  RequireDefault(config, "mlp_bias", false);
  RequireDefault(config, "partial_rotary_factor", 1);
  RequireDefault(config, "rope_interleaved", false);
  RequireDefault(config, "sliding_window", nullptr);
  RequireDefault(config, "quantization_config", nullptr);
}

// Llama 3 divides the low frequencies by a factor, keeps the high ones, and blends those between.
double ScaleAsLlama3(double frequency, const Json& rope) {
  const double low = Positive(rope, "low_freq_factor");
  const double high = Positive(rope, "high_freq_factor");
  if (high <= low) Refuse("high_freq_factor", high, "more than low_freq_factor");
  const double turns =
      Size(rope, "original_max_position_embeddings") * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return frequency * (kept + (1 - kept) / Positive(rope, "factor"));
}

// transformers 5 has rope_parameters, where earlier versions have rope_theta and rope_scaling.
std::vector<double> Frequencies(const Json& config, std::int64_t head_dim) {
  Json rope = Find(config, "rope_scaling");
  if (rope.empty()) rope = Find(config, "rope_parameters", Json::object());
  if (!rope.is_object()) Refuse("rope_scaling or rope_parameters", rope, "an object");
  const Json type = Find(rope, "rope_type", Find(rope, "type", "default"));
  if (type != "default" && type != "llama3") Refuse("rope_type", type, R"("default" or "llama3")");
  RequireDefault(rope, "partial_rotary_factor", 1);

  const double theta = Positive(rope, "rope_theta", Find(config, "rope_theta", 10000));
  std::vector<double> frequencies;
  for (std::int64_t i = 0; i < head_dim; i += 2) {
    const double frequency = std::pow(theta, -static_cast<double>(i) / head_dim);
    frequencies.push_back(type == "llama3" ? ScaleAsLlama3(frequency, rope) : frequency);
  }
  return frequencies;
}

std::vector<std::int64_t> EndTokens(const Json& config, const Json& generation) {
  const Json ids = Find(generation, "eos_token_id", Find(config, "eos_token_id"));
  std::vector<std::int64_t> tokens;
  for (const Json& id : ids) {  // A number is a range of one, and null of none.
    if (!id.is_number_integer()) Refuse("eos_token_id", ids, "an id or a list of ids");
    tokens.push_back(id);
  }
  return tokens;
}

}  // namespace

std::filesystem::path ModelFolder(const std::filesystem::path& folder) {
  std::string revision;
  std::ifstream(folder / "refs/main") >> revision;
  return revision.empty() ? folder : folder / "snapshots" / revision;
}

LlamaConfig ReadLlamaConfig(const std::filesystem::path& folder) {
  const Json json = ReadJson(folder / "config.json");
  RequirePlainLlama(json);

  LlamaConfig config;
  config.vocabulary = Size(json, "vocab_size");
  config.hidden = Size(json, "hidden_size");
  config.intermediate = Size(json, "intermediate_size");
  config.layers = Size(json, "num_hidden_layers");
  config.heads = Size(json, "num_attention_heads");
  config.key_value_heads = Size(json, "num_key_value_heads", config.heads);
  if (config.heads % config.key_value_heads != 0) {
    Refuse("num_key_value_heads", config.key_value_heads, "a divisor of num_attention_heads");
  }
  config.head_dim = Size(json, "head_dim", config.hidden / config.heads);
  if (config.head_dim % 2 != 0) Refuse("head_dim", config.head_dim, "an even number");
  config.max_positions = Size(json, "max_position_embeddings", 2048);
  config.norm_epsilon = Positive(json, "rms_norm_eps", 1e-6);
  const Json tied = Find(json, "tie_word_embeddings", false);
  if (!tied.is_boolean()) Refuse("tie_word_embeddings", tied, "true or false");
  config.tied_head = tied;
  config.frequencies = Frequencies(json, config.head_dim);
  const std::filesystem::path generation = folder / "generation_config.json";
  config.end_tokens = EndTokens(json, exists(generation) ? ReadJson(generation) : Json());
  return config;
}

}  // namespace example
