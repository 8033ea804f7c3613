#pragma once

#include <functional>
#include <vector>

#include "platform/internal.h"

namespace paddle_lite {

// What a Storage calls, once, to run the application's `deleter` on `data`.
//
// A deleter may drop a tensor that has a deleter of its own, and so on without end, as after many
// round trips through DLPack. Past a small depth, the inner ones wait until the one that dropped
// them has returned, so the stack stays bounded. That allocates nothing.
std::function<void()> MakeRelease(std::function<void(void*)> deleter, void* data);

// Keeps a release whose streams cannot be waited for now, because they are being captured.
void PostponeRelease(std::function<void()> release, std::vector<StreamPoint> points);
// Runs those whose streams have passed their points. It does not wait for the rest.
void RunPostponedReleases() noexcept;

}  // namespace paddle_lite
