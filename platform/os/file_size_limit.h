#pragma once

#include <cstddef>
#include <string_view>

namespace paddle_lite {

// `ulimit -f` in bytes, or SIZE_MAX.
std::size_t FileSizeLimit();

// Call it before a file, or a memfd, grows to `bytes`: past the limit the kernel ends the process
// with SIGXFSZ. Throws kResourceExhausted with `what`, the size and the limit.
void CheckFileSizeLimit(std::size_t bytes, std::string_view what);

}  // namespace paddle_lite
