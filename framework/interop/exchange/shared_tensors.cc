#include "framework/interop/exchange/shared_tensors.h"

#include <memory>
#include <utility>

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::interop {
namespace {

Storage& StorageOf(const Tensor& tensor) { return *TensorAccess::StorageOf(tensor); }

// What the framework that shares a tensor may do to it, even where we may only read it.
ByteAccess AccessByOthers(const Tensor& tensor) {
  ByteAccess access = Operand::Read(tensor).access();
  access.write = true;
  return access;
}

}  // namespace

std::uintptr_t AddressOf(const Tensor& tensor) { return Address(Operand::Read(tensor).data); }

ByteRange BytesReachedBy(const Tensor& tensor) { return Operand::Read(tensor).access().range; }

const void* StorageIdOf(const Tensor& tensor) { return TensorAccess::StorageOf(tensor); }

Tensor OnLastView(const Tensor& view, std::function<void(Tensor& view)> hook) {
  std::shared_ptr<Storage> storage(
      &StorageOf(view), [last = view, hook = std::move(hook)](Storage*) mutable {
        hook(last);
        last = Tensor();  // A weak pointer would keep the deleter, and so the storage.
      });
  return TensorAccess::Make(std::move(storage), TensorAccess::OffsetOf(view), view.dims(),
                            view.strides(), view.dtype());
}

bool IsSharedWithOthers(const Tensor& tensor) {
  return !StorageOf(tensor).pooled() || StorageOf(tensor).Has(MoveBlocker::kExport);
}

bool IsInPinnedMemory(const Tensor& tensor) {
  return is_cuda_pinned_place(StorageOf(tensor).place());
}

bool IsReadOnly(const Tensor& tensor) { return StorageOf(tensor).read_only() != ReadOnly::kNo; }

bool HasOriginalElsewhere(const Tensor& tensor) {
  const Storage& storage = StorageOf(tensor);
  return storage.read_only() == ReadOnly::kByOffloader || storage.role() == StorageRole::kCached;
}

void NoteWrittenAnyway(const Tensor& tensor) { StorageOf(tensor).written_anyway() = true; }

void RefuseCapture(const Stream& stream) {
  CheckNotCaptured(*TimelineOf(stream), "Sharing a tensor with another framework");
}

void FollowStream(const Tensor& tensor, const Stream& stream) {
  const ByteAccess access = AccessByOthers(tensor);
  StorageOf(tensor).uses().Record({TimelineOf(stream), TimelineOf(stream)->Now()}, access);
}

void HandBackTo(const Tensor& tensor, const Stream& stream) {
  StorageOf(tensor).uses().Order(TimelineOf(stream), AccessByOthers(tensor));
}

void HandBackToHost(const Tensor& tensor) {
  StorageOf(tensor).uses().WaitOnHost(AccessByOthers(tensor));
}

void ForgetUses(const Tensor& tensor) { StorageOf(tensor).uses().Forget(); }

bool HasUnfinishedUses(const Tensor& tensor) {
  bool unfinished = false;
  StorageOf(tensor).uses().ForEachPoint([&](const StreamPoint& point) {
    if (!point.KnownDone()) unfinished = true;
  });
  return unfinished;
}

}  // namespace paddle_lite::interop
