#pragma once

#include <string>

namespace paddle_lite {

// The instruction set that the CPU code dispatches to on this machine, such as "AVX2".
std::string SimdLevel();

}  // namespace paddle_lite
