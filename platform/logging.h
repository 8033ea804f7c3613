#pragma once

#include <functional>
#include <string_view>

#include "export.h"

namespace paddle_lite {

enum class LogLevel {
  kDebug,    // Pool events: memory reserved and released, limits changed, requests refused.
  kWarning,  // The library carries on, but not as asked.
  kError,    // A failure that has no caller to throw to.
};

using LogCallback = std::function<void(LogLevel level, std::string_view message)>;

// Sends the library's messages to `callback`, from any thread. It must not call the library, and
// what it throws is dropped. An empty one restores the default: warnings and errors on stderr.
// The paddle_lite::paddle_lite target sets a callback that writes to glog.
PADDLE_LITE_API void SetLogCallback(LogCallback callback);

}  // namespace paddle_lite
