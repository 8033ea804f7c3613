#include "platform/error.h"

#include <cerrno>
#include <cstdint>
#include <system_error>

#include "platform/base/fail.h"
#include "platform/os/file_size_limit.h"

namespace paddle_lite {
namespace {

ErrorCode CodeOfErrno(int error_number) {
  switch (error_number) {
    case ENOENT:
    case ENOTDIR:
      return ErrorCode::kNotFound;
    case EEXIST:
      return ErrorCode::kAlreadyExists;
    case ENOMEM:
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
      return ErrorCode::kResourceExhausted;
    default:
      return ErrorCode::kExternal;
  }
}

}  // namespace

Error::Error(ErrorCode code, const std::string& message) : Error(code, message, 0) {}

Error::Error(ErrorCode code, const std::string& message, int error_number)
    : std::runtime_error(message), code_(code), error_number_(error_number) {}

void FailWithErrno(int error_number, std::string_view what, std::string_view advice) {
  std::string limit;
  if (error_number == EFBIG && FileSizeLimit() != SIZE_MAX) {
    limit = StrCat(" (`ulimit -f` allows ", FileSizeLimit(), " bytes)");
  }
  const std::string cause = std::generic_category().message(error_number);
  throw Error(CodeOfErrno(error_number), StrCat(what, limit, ": ", cause, ".", advice),
              error_number);
}

}  // namespace paddle_lite
