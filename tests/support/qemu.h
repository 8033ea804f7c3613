// For the tests that tools/aarch64_test.sh runs under QEMU.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

namespace paddle_lite::test {

inline bool IsUnderQemu() { return std::getenv("QEMU_LD_PREFIX") != nullptr; }

}  // namespace paddle_lite::test

// `lack` says where QEMU differs from Linux.
#define SKIP_UNDER_QEMU(lack) \
  if (::paddle_lite::test::IsUnderQemu()) GTEST_SKIP() << "QEMU " << (lack)
