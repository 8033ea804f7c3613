// The little JSON that checkpoints need. Only json.cc pays for including the JSON library. Errors
// are clauses, to follow "Cannot load FILE: ".
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "platform/internal.h"

namespace paddle_lite::io {

// A header nests three deep.
inline constexpr std::size_t kMaxJsonDepth = 64;
// A string as it is spelled between its quotes, and all that lies between two strings.
inline constexpr std::size_t kMaxJsonStringBytes = 32'000'000;
inline constexpr std::size_t kMaxJsonGapBytes = 1'000'000;

struct JsonValue {
  // A count is an integer from 0 to 2^63 - 1. Booleans and all other numbers are kOther.
  enum class Kind { kObject, kArray, kString, kCount, kNull, kOther };

  Kind kind = Kind::kOther;
  std::string_view text = {};
  std::int64_t count = 0;
};

// The keys that lead from the root to a value. An array's elements have an empty one.
using JsonPath = std::span<const std::string>;

// Visits each value in order, a container before its content, and builds no tree. Skips a byte
// order mark. Throws for bad syntax and past the limits, calling the text `subject`.
void WalkJson(std::string_view text, std::string_view subject,
              FunctionRef<void(JsonPath, const JsonValue&)> visit);

// `text` as a JSON string. Throws unless it is valid UTF-8 and within the limit.
std::string ToJsonString(std::string_view text);

// For text that is only shown: these two put U+FFFD for bytes that are not UTF-8, and have no
// limit.
std::string ToValidUtf8(std::string_view text);
std::string ToLossyJsonString(std::string_view text);

}  // namespace paddle_lite::io
