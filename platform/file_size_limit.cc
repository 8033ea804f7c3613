#include "platform/file_size_limit.h"

#include <sys/resource.h>

#include "platform/fail.h"

namespace paddle_lite {

void CheckFileSizeLimit(std::size_t bytes, std::string_view what) {
  rlimit limit = {};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur) return;
  Fail(ErrorCode::kResourceExhausted, what, ": a file of ", bytes,
       " bytes is too large for this process, whose limit is ", limit.rlim_cur,
       " bytes. Raise `ulimit -f`.");
}

}  // namespace paddle_lite
