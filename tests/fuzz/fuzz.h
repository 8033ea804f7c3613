// What the fuzz targets share. docs/limits.md says how to run them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "platform/base/function_ref.h"

// libFuzzer's entry point, which calls Check.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace paddle_lite::fuzz {

// Each target defines this. It returns whether the parser accepted `input`, and aborts if a
// property does not hold.
bool Check(std::string_view input);

// Aborts, naming `property`, unless it holds.
void Require(bool holds, const char* property);

// Whether `text` is valid UTF-8 with no control character, line separator or change of direction.
bool IsPrintable(std::string_view text);

// Whether `parse` returns. It may throw only Error, with a short and printable message.
bool Accepts(FunctionRef<void()> parse);

}  // namespace paddle_lite::fuzz
