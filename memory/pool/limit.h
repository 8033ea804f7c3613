#pragma once

#include <cstddef>
#include <string>

#include "platform/os/machine.h"
#include "platform/place.h"

namespace paddle_lite::memory {

struct Limit {
  std::size_t bytes = 0;
  std::string origin;  // Completes "The limit is ...".
};

inline constexpr const char* kSetByHost = "set by memory::SetLimit";

// The limit that the flags give `place` on `machine`.
Limit LimitFromFlags(Place place, const Machine& machine);

}  // namespace paddle_lite::memory
