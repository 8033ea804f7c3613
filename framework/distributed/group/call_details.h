#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "framework/distributed/group/group.h"

namespace paddle_lite::distributed {

// Agree, for a call whose ranks must also agree on something that a CallSignature has no room for.
// `details`, at most 96 bytes, states that in words, and completes "Rank 1 called GlobalNorm with".
// Returns every rank's `tag`, in which they may differ.
std::vector<std::uint64_t> AgreeOnDetails(Group& group, const Announcement& announcement,
                                          std::string_view details, std::uint64_t tag = 0);

}  // namespace paddle_lite::distributed
