// Reads what a hub folder's config.json and generation_config.json say of a Llama.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace example {

struct LlamaConfig {
  std::int64_t vocabulary = 0;
  std::int64_t hidden = 0;
  std::int64_t intermediate = 0;
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t key_value_heads = 0;
  std::int64_t head_dim = 0;
  std::int64_t max_positions = 0;
  float norm_epsilon = 0;
  bool tied_head = false;
  // For each pair of a head's elements, the radians by which one position rotates it.
  std::vector<double> frequencies;
  std::vector<std::int64_t> end_tokens;
};

// `folder`, or the snapshot that its refs/main names if it is a model's folder in a hub's cache.
std::filesystem::path ModelFolder(const std::filesystem::path& folder);

// Throws for a config that asks for anything that the example does not compute.
LlamaConfig ReadLlamaConfig(const std::filesystem::path& folder);

}  // namespace example
