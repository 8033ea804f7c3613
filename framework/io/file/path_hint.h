#pragma once

#include <string>

namespace paddle_lite::io {

// For a path that leads nowhere: if it is a URL or starts with a tilde, a space and what to give
// instead. Else empty.
std::string PathHint(const std::string& path);

}  // namespace paddle_lite::io
