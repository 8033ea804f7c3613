// What a file's name says of the checkpoint that it belongs to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "framework/io/formats/format.h"

namespace paddle_lite::io {

// These all have the stem "x.fp16", which is a variant of "x":
//   x.fp16.safetensors
//   x.fp16-00001-of-00002.safetensors   x-00001-of-00002.fp16.safetensors
//   x.safetensors.index.fp16.json       x.safetensors.fp16.index.json x.fp16.safetensors.index.json
struct FileName {
  enum Kind { kIndex, kWhole, kShard };

  std::string stem = {};
  std::string_view extension = {};
  Kind kind = kWhole;
  // A shard is `number` of `count`.
  std::uint64_t number = 0;
  std::uint64_t count = 0;
};

// Nothing for any other file.
std::optional<FileName> ParseFileName(std::string_view name, Extensions extensions);

// "x-00002-of-00003.gguf" for "x-00001-of-00002.gguf" and 2 of 3. Nothing if `name` has no numbers.
std::optional<std::string> WithNumbers(std::string_view name, FileSplit numbers);

// "x" for "x.fp16". Nothing for "x", nor for "llama-3.1": a variant's name starts with a letter.
std::optional<std::string_view> PlainStem(std::string_view stem);

// "x" for "x.fp16", "x-fp16" or "x_fp16" and the variant "fp16", in any case. Else nothing.
std::optional<std::string_view> StemWithout(std::string_view stem, std::string_view variant);
// Whether a whole file's name has such a part.
bool NamesVariant(std::string_view name, std::string_view variant);

// Whether a file of this name is read as a shard index.
bool IsIndexName(std::string_view path);

}  // namespace paddle_lite::io
