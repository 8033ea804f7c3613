#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "platform/base/fail.h"

namespace paddle_lite {

// 64 bits from the kernel. Making a std::random_device would cost more than a small collective.
inline std::uint64_t RandomWord() {
  std::uint64_t word = 0;
  if (getentropy(&word, sizeof(word)) != 0) FailWithErrno(errno, "Cannot get random bytes");
  return word;
}

}  // namespace paddle_lite
