#include "memory/allocation.h"

#include <algorithm>
#include <cstring>

#include "memory/pool/allocation_access.h"
#include "memory/pool/pool_registry.h"
#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

constexpr int kFillByte = 0xFF;

// For --init_allocated_mem. `stream` is the one that a device block was allocated on.
void Fill(const Allocation& allocation, const Stream* stream) {
  if (stream == nullptr) {
    std::memset(allocation.ptr(), kFillByte, allocation.size());
    return;
  }
  // A memset needs a stream of the block's own device, which `stream` may not be.
  const bool own = stream->place() == allocation.place();
  const std::shared_ptr<Timeline>& filler =
      TimelineOf(own ? *stream : DefaultStream(allocation.place()));
  Block* block = AllocationAccess::BlockOf(allocation);
  block->uses.reserve(2);  // So that nothing fails between the memset and its record.
  if (block->ready.timeline != nullptr) {
    AddUse(allocation, block->ready);
    filler->WaitFor(*block->ready.timeline, block->ready.ticket);
  }
  filler->RefuseCapture();
  cuda::QueueMemset(filler->stream(), allocation.ptr(), kFillByte, allocation.size());
  block->ready = {filler, filler->Now()};
  AddUse(allocation, block->ready);
  TimelineOf(*stream)->WaitFor(*filler, block->ready.ticket);
}

// `stream` is null for a host place.
inline Allocation FromPool(Place place, std::size_t bytes, const Stream* stream,
                           AllocEffort effort) {
  Pool& pool = PoolOf(place);
  const Timeline* timeline = stream == nullptr ? nullptr : TimelineOf(*stream).get();
  Block* block = bytes == 0 ? nullptr : pool.Allocate(bytes, timeline, effort);
  Allocation allocation = AllocationAccess::Adopt(block, bytes, place);
  if (pool.fills_blocks() && block != nullptr) [[unlikely]] {
    Fill(allocation, stream);
  }
  return allocation;
}

inline Block* FromThreadCache(Place place, std::size_t bytes) {
  if (is_gpu_place(place) || bytes - 1 >= kLargestCached || FlagsWereRestored()) return nullptr;
  ThreadCache* cache = (*this_thread_caches)[SlotOf(place)];
  return cache == nullptr ? nullptr : cache->Pop(SizeClass(bytes).index);
}

[[gnu::noinline]] Allocation AllocUncached(Place place, std::size_t bytes) {
  if (is_gpu_place(place)) return Alloc(place, bytes, DefaultStream(place));
  return FromPool(place, bytes, nullptr, AllocEffort::kInsist);
}

void Merge(const StreamPoint& use, std::vector<StreamPoint>& uses) {
  for (StreamPoint& known : uses) {
    if (known.timeline != use.timeline) continue;
    known.ticket = std::max(known.ticket, use.ticket);
    return;
  }
  uses.push_back(use);
}

// It looks only when the list is full, and then leaves room for it to double.
void ForgetClosedStreams(std::vector<StreamPoint>& uses) {
  constexpr std::size_t kFewUses = 4;
  if (uses.size() < kFewUses || uses.size() < uses.capacity()) return;
  std::vector<StreamPoint> kept;
  for (StreamPoint use : uses) {
    if (use.timeline->closed() && use.IsDone()) continue;
    use.FallBackToWholeDevice();
    Merge(use, kept);
  }
  kept.reserve(2 * kept.size() + kFewUses);
  uses.swap(kept);
}

}  // namespace

Allocation Alloc(Place place, std::size_t bytes) {
  // With a constant place there is no slot to compute and no device to copy.
  if (is_cpu_place(place)) [[likely]] {
    if (Block* block = FromThreadCache(CPUPlace(), bytes)) [[likely]] {
      return AllocationAccess::Adopt(block, bytes, CPUPlace());
    }
  } else if (Block* block = FromThreadCache(place, bytes)) {
    return AllocationAccess::Adopt(block, bytes, place);
  }
  return AllocUncached(place, bytes);
}

Allocation Alloc(Place place, std::size_t bytes, const Stream& stream) {
  if (IsHostStream(stream)) return AllocUndeclared(place, bytes, &stream);
  // A graph's replays would go on using the block after it was freed.
  TimelineOf(stream)->RefuseCapture();
  Allocation allocation = AllocUndeclared(place, bytes, &stream);
  AddUse(allocation, {TimelineOf(stream), kOpenTicket});
  return allocation;
}

Allocation AllocUndeclared(Place place, std::size_t bytes, const Stream* stream) {
  if (!is_gpu_place(place)) return Alloc(place, bytes);
  if (stream == nullptr) stream = &DefaultStream(place);
  CheckStreamReaches(*stream, place);
  return FromPool(place, bytes, stream, AllocEffort::kInsist);
}

Allocation AllocFrom(Place place, std::size_t bytes,
                     const std::shared_ptr<SystemAllocator>& source) {
  return AllocationAccess::Adopt(PoolOf(place).AllocateFrom(bytes, source), bytes, place);
}

std::optional<Allocation> TryAlloc(Place place, std::size_t bytes) {
  Allocation allocation = FromPool(place, bytes, nullptr, AllocEffort::kTry);
  if (allocation.ptr() == nullptr) return std::nullopt;
  return allocation;
}

StreamPoint ReadyPoint(const Allocation& allocation) {
  const Block* block = AllocationAccess::BlockOf(allocation);
  return block == nullptr ? StreamPoint{} : block->ready;
}

void AddUse(const Allocation& allocation, const StreamPoint& use) {
  Block* block = AllocationAccess::BlockOf(allocation);
  if (block != nullptr) Merge(use, block->uses);
}

void Allocation::DeclareUse(const Stream& stream) const {
  if (IsHostStream(stream)) return;
  TimelineOf(stream)->RefuseCapture();
  Block* block = AllocationAccess::BlockOf(*this);
  if (block == nullptr) return;
  ForgetClosedStreams(block->uses);
  Merge({TimelineOf(stream), kOpenTicket}, block->uses);
}

void Allocation::Free(Block* block) noexcept {
  // Unlike an index, a predicted branch finds the cache without waiting for the record.
  ThreadCache* cache = (*this_thread_caches)[SlotOf(CPUPlace())];
  if (block->slot != SlotOf(CPUPlace())) [[unlikely]] {
    cache = block->slot == SlotOf(CUDAPinnedPlace()) ? (*this_thread_caches)[block->slot] : nullptr;
  }
  // One [[likely]] for all four leaves taken branches on the common path.
  if (__builtin_expect(cache != nullptr, true) &&
      __builtin_expect(block->size_class != Block::kUncached, true) &&
      __builtin_expect(block->uses.empty(), true) && __builtin_expect(cache->Push(block), true)) {
    return;
  }
  block->pool->Free(block);
}

}  // namespace paddle_lite::memory
