#pragma once

#include <cstddef>
#include <string>

#include "platform/internal.h"
#include "platform/place.h"

namespace paddle_lite::memory {

struct Limit {
  std::size_t bytes = 0;
  std::string origin;  // Completes "The limit is ...".
};

inline constexpr const char* kSetByCall = "set by memory::SetLimit";

// The limit that the flags give `place` on `machine`.
Limit LimitFromFlags(Place place, const MachineResources& machine);

// GetStats(place).limit and SetLimit, with the limit's origin.
Limit LimitOf(Place place);
void ApplyLimit(Place place, Limit limit);

// Calls NoteLocalRanks, and lowers the pinned limit to this rank's share unless SetLimit set it. If
// live blocks hold more than that share, the limit falls to what they hold.
void ShareMachine(int ranks, int own_cores);

}  // namespace paddle_lite::memory
