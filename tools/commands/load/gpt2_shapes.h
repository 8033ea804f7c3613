#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "framework/tensor/shape.h"

namespace paddle_lite::tools {

// The 148 parameters of the smallest GPT-2: 124,439,808 elements, 475 MiB in float32.
inline std::map<std::string, Shape> Gpt2Shapes() {
  constexpr std::int64_t kWidth = 768;
  std::map<std::string, Shape> shapes = {{"wte.weight", {50257, kWidth}},
                                         {"wpe.weight", {1024, kWidth}}};
  const auto add = [&](const std::string& layer, const Shape& weight) {
    shapes[layer + ".weight"] = weight;
    shapes[layer + ".bias"] = {weight[weight.size() - 1]};
  };
  for (int i = 0; i < 12; ++i) {
    const std::string block = "h." + std::to_string(i);
    add(block + ".ln_1", {kWidth});
    add(block + ".attn.c_attn", {kWidth, 3 * kWidth});
    add(block + ".attn.c_proj", {kWidth, kWidth});
    add(block + ".ln_2", {kWidth});
    add(block + ".mlp.c_fc", {kWidth, 4 * kWidth});
    add(block + ".mlp.c_proj", {4 * kWidth, kWidth});
  }
  add("ln_f", {kWidth});
  return shapes;
}

}  // namespace paddle_lite::tools
