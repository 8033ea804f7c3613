#pragma once

#include <functional>

namespace paddle_lite {

// What a Storage calls, once, to run the host's `deleter` on `data`.
//
// A deleter may drop a tensor that has a deleter of its own, and so on without end, as after many
// round trips through DLPack. Past a small depth, the inner ones wait until the one that dropped
// them has returned, so the stack stays bounded. That allocates nothing.
std::function<void()> MakeRelease(std::function<void(void*)> deleter, void* data);

}  // namespace paddle_lite
