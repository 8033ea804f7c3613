// What a file's name says of the checkpoint that it belongs to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace paddle_lite::io {

// These all have the stem "x.fp16", which is a variant of "x":
//   x.fp16.safetensors
//   x.fp16-00001-of-00002.safetensors   x-00001-of-00002.fp16.safetensors
//   x.safetensors.index.fp16.json       x.safetensors.fp16.index.json x.fp16.safetensors.index.json
struct FileName {
  enum Kind { kIndex, kWhole, kShard };

  std::string stem = {};
  Kind kind = kWhole;
  // A shard is `number` of `count`.
  std::uint64_t number = 0;
  std::uint64_t count = 0;
};

// Nothing for any other file. `extension` is the format's, such as ".safetensors".
std::optional<FileName> ParseFileName(std::string_view name, std::string_view extension);

// "x" for "x.fp16". Nothing for "x", nor for "llama-3.1": a variant's name starts with a letter.
std::optional<std::string_view> PlainStem(std::string_view stem);

// Whether a file of this name is read as a shard index.
bool IsIndexName(std::string_view path);

}  // namespace paddle_lite::io
