#pragma once

#include "framework/io/formats/format.h"

namespace paddle_lite::io {

extern const Format kSafetensors;

}  // namespace paddle_lite::io
