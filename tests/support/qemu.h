// For the tests that tools/aarch64_test.sh runs under QEMU.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

// `lack` says where QEMU differs from Linux.
#define SKIP_UNDER_QEMU(lack) \
  if (std::getenv("QEMU_LD_PREFIX") != nullptr) GTEST_SKIP() << "QEMU " << (lack)
