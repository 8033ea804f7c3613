#pragma once

#include <cstddef>
#include <string_view>

namespace paddle_lite {

// Call it before a file, or a memfd, grows to `bytes`: past `ulimit -f` the kernel ends the process
// with SIGXFSZ. Throws kResourceExhausted as "<what>: <the size, the limit and the way out>."
void CheckFileSizeLimit(std::size_t bytes, std::string_view what);

}  // namespace paddle_lite
