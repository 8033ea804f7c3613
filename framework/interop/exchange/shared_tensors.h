// What a language binding needs of tensors that another framework uses too, beyond DLPack's
// structs. With these it has no need to know a storage or its streams. Each tensor has memory.
#pragma once

#include <cstdint>
#include <functional>

#include "framework/tensor/tensor.h"
#include "platform/internal.h"

namespace paddle_lite::interop {

// These two wait for nothing, and declare no use.
std::uintptr_t AddressOf(const Tensor& tensor);
ByteRange BytesReachedBy(const Tensor& tensor);

// The same for all the views of one storage, and for no other tensor while they live.
const void* StorageIdOf(const Tensor& tensor);

// The same view. When the result and its views are gone, `hook` gets `view`, and may drop it in a
// way of its own. It must not throw.
Tensor OnLastView(const Tensor& view, std::function<void(Tensor& view)> hook);

// Whether it is exported, or is another framework's memory.
bool IsSharedWithOthers(const Tensor& tensor);
// True for a pinned tensor's HostView too.
bool IsInPinnedMemory(const Tensor& tensor);

bool IsReadOnly(const Tensor& tensor);
// Whether an Offloader or a WeightCache has it as read-only.
bool HasOriginalElsewhere(const Tensor& tensor);
// Tells that owner that a consumer has written the tensor anyway. The first then copies it back,
// and the second reads it again.
void NoteWrittenAnyway(const Tensor& tensor);

// Throws while the CUDA stream is being captured into a graph.
void RefuseCapture(const Stream& stream);
// Makes later use of a device or pinned tensor follow the work that `stream` holds now.
void FollowStream(const Tensor& tensor, const Stream& stream);
// Make `stream`, or the host, wait for all our work on the tensor.
void HandBackTo(const Tensor& tensor, const Stream& stream);
void HandBackToHost(const Tensor& tensor);
// After HandBackTo, for a framework whose own rules now cover that work.
void ForgetUses(const Tensor& tensor);
// For the only owner: whether dropping the tensor may wait for a stream.
bool HasUnfinishedUses(const Tensor& tensor);

}  // namespace paddle_lite::interop
