#pragma once

#include <string>
#include <vector>

#include "framework/distributed/group/announcement.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

// A collective call, as part of `operation`. Runs `step`, and returns what it gave on each rank, of
// any length. If it throws on any rank, all throw and the group stays usable.
std::vector<std::string> ExchangeBytes(const ProcessGroup& group, Operation operation,
                                       FunctionRef<std::string()> step);

}  // namespace paddle_lite::distributed
