#pragma once

#include <string_view>

#include "platform/error.h"
#include "platform/base/text.h"

namespace paddle_lite {

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, StrCat(parts...));
}

// Throws "<what>: <the system's words for error_number>." with the nearest code.
[[noreturn]] void FailWithErrno(int error_number, std::string_view what);

}  // namespace paddle_lite
