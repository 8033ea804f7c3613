#pragma once

#include <string_view>

#include "platform/base/text.h"
#include "platform/error.h"

namespace paddle_lite {

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, StrCat(parts...));
}

// Throws `cause` again, with its code and its errno, under a message that says more.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void FailBecause(const Error& cause, const Parts&... parts) {
  throw Error(cause.code(), StrCat(parts...), cause.error_number());
}

// Throws "<what>: <the system's words for error_number>.<advice>" with the nearest code.
[[noreturn]] void FailWithErrno(int error_number, std::string_view what,
                                std::string_view advice = {});

}  // namespace paddle_lite
