#include "memory/allocation.h"

#include <algorithm>
#include <cstring>
#include <utility>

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
  Block* block = AllocationAccess::BlockToUse(allocation);
  block->uses.reserve(2);  // So that nothing fails between the memset and its record.
  if (block->ready.timeline != nullptr) {
    AddUse(allocation, block->ready);
    filler->WaitFor(*block->ready.timeline, block->ready.ticket);
  }
  const Queueing queueing(*filler);
  cuda::QueueMemset(filler->stream(), allocation.ptr(), kFillByte, allocation.size());
  block->ready = {filler, filler->Now()};
  AddUse(allocation, block->ready);
  TimelineOf(*stream)->WaitFor(*filler, block->ready.ticket);
}

// Returns the stream that this thread captures, if the block is on its device, and else `stream`.
const Stream* StreamInCapture(Place place, const Request& request, const Stream* stream) {
  if (this_thread_captures->place() != place) return stream;
  // Elsewhere, a freed block would go to other work while the graph's launches still used it.
  if (request.arena == nullptr || !request.arena->IsKept()) {
    FailAsNotCapturable("An allocation in another arena");
  }
  return this_thread_captures;
}

// `stream` is null for a host place.
inline Allocation FromPool(Place place, Request request, const Stream* stream) {
  Pool& pool = PoolOf(place);
  if (stream != nullptr && this_thread_captures != nullptr) [[unlikely]] {
    stream = StreamInCapture(place, request, stream);
  }
  if (stream != nullptr) request.stream = TimelineOf(*stream).get();
  Block* block = request.bytes == 0 ? nullptr : pool.Allocate(request);
  const bool cached = block != nullptr && !is_gpu_place(place);
  Allocation allocation = AllocationAccess::Adopt(block, request.bytes, place,
                                                  cached ? block->size_class : Block::kUncached);
  if (pool.fills_blocks() && block != nullptr) [[unlikely]] {
    Fill(allocation, stream);
  }
  return allocation;
}

// Null for a host place.
const Stream* StreamFor(Place place, const Stream* stream) {
  if (!is_gpu_place(place)) return nullptr;
  if (stream == nullptr) stream = &DefaultStream(place);
  CheckStreamReaches(*stream, place);
  return stream;
}

void NoteHostCaches() {
  if (this_thread_arenas != nullptr) return;
  std::copy_n(this_thread_caches->begin(), this_thread_host_caches.size(),
              this_thread_host_caches.begin());
}

[[gnu::noinline]] void FreeUncached(Block* block) noexcept {
  NoteHostCaches();
  block->arena->pool().Free(block);
}

[[gnu::noinline]] Allocation AllocUncached(Place place, std::size_t bytes) {
  if (is_gpu_place(place)) return Alloc(place, bytes, DefaultStream(place));
  NoteHostCaches();
  return FromPool(place, {.bytes = bytes, .arena = ChosenArena(place)}, nullptr);
}

[[gnu::always_inline]] inline Allocation AllocOnHost(Place place, std::size_t bytes) {
  ThreadCache* cache = this_thread_host_caches[SlotOf(place)];
  if (__builtin_expect(cache != nullptr, true) && __builtin_expect(!FlagsWereRestored(), true)) {
    if (bytes - 1 < kLargestClass) [[likely]] {
      const std::size_t size_class = kClassOfLine[(bytes - 1) / 64];
      if (const CachedBlock top = cache->Pop(size_class); top.block != nullptr) [[likely]] {
        return AllocationAccess::Adopt(top, bytes, place, size_class);
      }
    } else if (Block* block = cache->PopLarge(RoundUp(bytes, kHostAlignment))) {
      return AllocationAccess::Adopt(block, bytes, place);
    }
  }
  return AllocUncached(place, bytes);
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
    return AllocOnHost(CPUPlace(), bytes);
  }
  return is_gpu_place(place) ? AllocUncached(place, bytes) : AllocOnHost(CUDAPinnedPlace(), bytes);
}

Allocation Alloc(Place place, std::size_t bytes, const Stream& stream) {
  if (IsHostStream(stream)) return AllocUndeclared(place, bytes, &stream);
  // A graph's launches would go on using the block after it was freed, unless its arena is kept.
  CheckCanQueue(*TimelineOf(stream));
  if (place != stream.place()) RefuseWhileCapturing("A block on another place than its stream");
  Allocation allocation = AllocUndeclared(place, bytes, &stream);
  AddUse(allocation, {TimelineOf(stream), kOpenTicket});
  return allocation;
}

Allocation AllocUndeclared(Place place, std::size_t bytes, const Stream* stream) {
  if (!is_gpu_place(place)) return Alloc(place, bytes);
  return FromPool(place, {.bytes = bytes, .arena = ChosenArena(place)}, StreamFor(place, stream));
}

BlockSite SiteOf(const Allocation& allocation) noexcept {
  const Block* block = AllocationAccess::BlockOf(allocation);
  return block == nullptr ? BlockSite{}
                          : BlockSite{block->arena->handle, block->ptr, block->arena->age()};
}

Allocation AllocAt(Place place, std::size_t bytes, const Stream* stream, const BlockSite& site) {
  const std::shared_ptr<ArenaHandle> earlier = site.arena.lock();
  PoolArena* arena = ChosenArena(place);
  if (arena == nullptr && earlier != nullptr) arena = &earlier->arena;
  return FromPool(place,
                  {.bytes = bytes, .arena = arena, .address = site.address, .site_age = site.age},
                  StreamFor(place, stream));
}

Allocation AllocForAnyStream(const Arena& arena, std::size_t bytes) {
  Request request = {.bytes = bytes, .arena = &ArenaAccess::Of(arena)};
  Block* block = bytes == 0 ? nullptr : PoolOf(arena.place()).Allocate(request);
  return AllocationAccess::Adopt(block, bytes, arena.place());
}

void KeepPagesUntil(const Arena& arena, StreamPoint point) noexcept {
  ArenaAccess::Of(arena).KeepUntil(std::move(point));
}

void ShrinkArena(const Arena& arena, std::size_t bytes) {
  PoolOf(arena.place()).ShrinkArena(ArenaAccess::Of(arena), bytes);
}

std::optional<Allocation> AllocWithin(const Arena& arena, std::size_t bytes, std::size_t most_held,
                                      const Stream& stream, AllocEffort effort) {
  const auto allocate = [&](Request request) -> std::optional<Allocation> {
    request.bytes = bytes;
    request.arena = &ArenaAccess::Of(arena);
    Allocation allocation = FromPool(arena.place(), request, StreamFor(arena.place(), &stream));
    if (allocation.ptr() == nullptr && bytes > 0) return std::nullopt;
    return allocation;
  };
  if (auto reused = allocate({.effort = AllocEffort::kTry, .may_grow = false})) return reused;
  ShrinkArena(arena, most_held - std::min(most_held, bytes));
  return allocate({.effort = effort});
}

Allocation AllocFrom(Place place, std::size_t bytes,
                     const std::shared_ptr<SystemAllocator>& source) {
  Request request = {.bytes = bytes, .direct = &source};
  return AllocationAccess::Adopt(PoolOf(place).Allocate(request), bytes, place);
}

std::optional<Allocation> TryAlloc(Place place, std::size_t bytes) {
  Allocation allocation = FromPool(place, {.bytes = bytes, .effort = AllocEffort::kTry}, nullptr);
  if (allocation.ptr() == nullptr) return std::nullopt;
  return allocation;
}

StreamPoint ReadyPoint(const Allocation& allocation) {
  const Block* block = AllocationAccess::BlockOf(allocation);
  return block == nullptr ? StreamPoint{} : block->ready;
}

void AddUse(const Allocation& allocation, const StreamPoint& use) {
  Block* block = AllocationAccess::BlockToUse(allocation);
  if (block != nullptr) Merge(use, block->uses);
}

std::uint64_t DiscardsOf(const Allocation& allocation) noexcept {
  const Block* block = AllocationAccess::BlockOf(allocation);
  return block == nullptr ? 0 : block->arena->discards.load();
}

SleepGate::Use KeepAwake(const Allocation& allocation) {
  const Block* block = AllocationAccess::BlockOf(allocation);
  if (block == nullptr || block->arena->is_own()) return {};
  return {block->arena->gate(), allocation.place()};
}

void RefuseAsleep(Place place, const void* address) {
  if (!HasSleepers()) return;
  Pool* pool = place.device() < cuda::kMaxDevices ? pools[SlotOf(place)].load() : nullptr;
  if (pool != nullptr) pool->RefuseAsleep(static_cast<const std::byte*>(address));
}

void Allocation::DeclareUse(const Stream& stream) const {
  if (IsHostStream(stream)) return;
  CheckNotCaptured(*TimelineOf(stream), "DeclareUse");
  Block* block = AllocationAccess::BlockToUse(*this);
  if (block == nullptr) return;
  ForgetClosedStreams(block->uses);
  Merge({TimelineOf(stream), kOpenTicket}, block->uses);
}

void Allocation::Free(Block* block, void* ptr, int pool, std::uint8_t size_class) noexcept {
  if (size_class != Block::kUncached) [[likely]] {
    // Unlike an index, a predicted branch finds the cache without waiting for the place.
    ThreadCache* cache = this_thread_host_caches[SlotOf(CPUPlace())];
    if (pool != SlotOf(CPUPlace())) [[unlikely]] {
      cache = this_thread_host_caches[SlotOf(CUDAPinnedPlace())];
    }
    if (__builtin_expect(cache != nullptr, true) &&
        __builtin_expect(cache->Push({block, static_cast<std::byte*>(ptr)}, size_class), true)) {
      return;
    }
  }
  FreeUncached(block);
}

}  // namespace paddle_lite::memory
