#pragma once

#include <stdexcept>
#include <string>

#include "export.h"

namespace paddle_lite {

enum class ErrorCode {
  kInvalidArgument,     // The input is wrong whatever the state: a bad flag, shape or file.
  kNotFound,            // No such file, tensor or flag.
  kOutOfRange,          // An index or a size is past its bounds.
  kAlreadyExists,       // The name or id is taken.
  kResourceExhausted,   // Out of memory or disk, or past a limit.
  kPreconditionNotMet,  // The object or the process is in the wrong state for the call.
  kExecutionTimeout,    // A wait gave up.
  kUnimplemented,       // Valid, but not supported.
  kUnavailable,         // The device or the backend is absent.
  kExternal,            // CUDA or the operating system failed.
};

// What the library throws. what() gives the cause, the figures and the way out.
class PADDLE_LITE_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message);
  Error(ErrorCode code, const std::string& message, int error_number);
  ErrorCode code() const noexcept { return code_; }

  // The errno of the system call that failed in this process, or 0 if the cause is another.
  int error_number() const noexcept { return error_number_; }

 private:
  ErrorCode code_;
  int error_number_;
};

}  // namespace paddle_lite
