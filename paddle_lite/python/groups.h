#pragma once

#include <span>

#include "framework/distributed/process_group.h"
#include "platform/internal.h"

namespace paddle_lite::python {

// Runs `convert`, which reads the arguments of a call on these groups. If it raises, the other
// ranks are told, so that they raise too and do not wait for this one.
void ConvertOrRefuse(std::span<const ProcessGroup> groups, FunctionRef<void()> convert);

// Runs `work`, which waits for other ranks. Signal handlers run inside such a wait, so this and
// ConvertOrRefuse raise, and touch no group, if the thread is already in one. Needs the GIL.
void WaitForRanks(FunctionRef<void()> work);

}  // namespace paddle_lite::python
