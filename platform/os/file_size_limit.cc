#include "platform/os/file_size_limit.h"

#include <sys/resource.h>

#include <cerrno>
#include <cstdint>

#include "platform/base/fail.h"

namespace paddle_lite {

std::size_t FileSizeLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
  return limit.rlim_cur;
}

void CheckFileSizeLimit(std::size_t bytes, std::string_view what) {
  if (bytes <= FileSizeLimit()) return;
  FailWithErrno(EFBIG, StrCat(what, ": it needs a file of ", bytes, " bytes"));
}

}  // namespace paddle_lite
