#pragma once

#include "framework/io/formats/format.h"

namespace paddle_lite::io {

// Every format that we read. A file's content tells which it is.
extern const Format kAnyFormat;

}  // namespace paddle_lite::io
