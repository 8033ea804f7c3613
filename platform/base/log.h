#pragma once

#include <string>
#include <string_view>

#include "platform/base/function_ref.h"
#include "platform/logging.h"

namespace paddle_lite {

void Log(LogLevel level, std::string_view message) noexcept;

// For code that must not throw: a message that there is no memory to compose is dropped.
void TryLog(LogLevel level, FunctionRef<std::string()> compose) noexcept;

}  // namespace paddle_lite
