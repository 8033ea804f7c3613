#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "tests/cuda_sim/control.h"

namespace paddle_lite::test {

// cuda_kernels_test has one process, so it leaves these to cuda_ipc_test, which checks that each
// runs.
inline constexpr std::array<std::string_view, 3> kCollectiveKernels = {
    "::SignalKernel(", "::ReduceKernel(", "::PiecesKernel("};

inline constexpr std::string_view kMulticastKernel = "::MulticastKernel(";

inline bool IsNamed(const cuda_sim::KernelUse& kernel, std::string_view name) {
  return kernel.name.find(name) != std::string::npos;
}

inline bool NeedsRanks(const cuda_sim::KernelUse& kernel) {
  return IsNamed(kernel, kMulticastKernel) ||
         std::ranges::any_of(kCollectiveKernels,
                             [&](std::string_view name) { return IsNamed(kernel, name); });
}

}  // namespace paddle_lite::test
