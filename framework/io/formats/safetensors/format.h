#pragma once

#include <string_view>

#include "framework/io/formats/format.h"

namespace paddle_lite::io {

extern const Format kSafetensors;

// Whether a file starts with a header's length and, unless it ends there, a JSON object.
bool StartsAsSafetensors(std::string_view start);

}  // namespace paddle_lite::io
