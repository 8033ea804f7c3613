// The common paths of allocating and freeing.
#include "memory/pool/pool.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <span>
#include <utility>

#include "memory/pool/sizing.h"
#include "platform/error.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Rounding cannot overflow it.
constexpr std::size_t kAboveAnyLimit = std::size_t{1} << 60;

Pool::Pool(PoolOptions options)
    : slot_(SlotOf(options.place)),
      alignment_(is_gpu_place(options.place) ? kDeviceGranule : kHostAlignment),
      least_rounded_to_pages_(LeastRoundedToPages(options.place, options.limit.bytes)),
      options_(std::move(options)),
      budget_(options_.place, options_.limit, caches_, *options_.observer),
      sources_(std::move(options_.pages), options_.chunks) {
  own_ = &arenas_.emplace_back(*this, budget_, sources_, /*is_own=*/true);
}

inline ThreadCache* Pool::CacheFor(const PoolArena* arena, const Timeline* stream) {
  // Another stream takes nothing from a cache, so its blocks would only pile up there.
  const bool suits = arena == own_ && (stream == nullptr ||
                                       stream == context_stream_.load(std::memory_order_relaxed));
  return suits ? caches_.ForThisThread(slot_) : nullptr;
}

void Pool::TakeBackList(Block* list) {
  while (list != nullptr) own_->TakeBack(std::exchange(list, list->link));
}

Block* Pool::AllocateWatched(Request& request) {
  PoolObserver& observer = budget_.observer();
  if (lost_to_fork_) {
    Fail(ErrorCode::kUnavailable, "There is no ", place(), " memory: ", cuda::WhyNoDevices(), ".");
  }
  if (!observer.WatchesBlocks()) {
    const std::lock_guard slow(budget_.slow_mutex);
    ResumeCaches();  // A recording has stopped by itself.
  }
  if (observer.WantsSnapshot()) NoteSnapshot();
  try {
    // A gap only where it does not change what fits the limit or how chunks are used.
    const std::size_t gap = observer.GapAfterBlocks();
    Block* block = nullptr;
    if (gap > 0 && request.bytes <= kLargestClass - gap && !direct_ && request.direct == nullptr &&
        request.address == nullptr) {
      Request with_gap = request;
      with_gap.bytes += gap;
      with_gap.effort = AllocEffort::kTry;
      block = AllocateRounded(with_gap);
    }
    if (block == nullptr) block = AllocateRounded(request);
    if (block != nullptr) {
      observer.Allocated(block->region(), request.bytes, request.effort == AllocEffort::kTry);
    }
    return block;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kResourceExhausted) observer.Failed(request.bytes, error.what());
    throw;
  }
}

void Pool::NoteSnapshot() {
  const std::lock_guard slow(budget_.slow_mutex);
  budget_.observer().NoteSnapshot([&] {
    recorder::PoolSnapshot snapshot = {{budget_.limit(), budget_.limit_origin()}};
    for (PoolArena& arena : arenas_) arena.AddToSnapshot(snapshot);
    direct_blocks_.ForEach([&](const Block* block) {
      snapshot.chunks.push_back(block->region());
      if (block->arena != nullptr) snapshot.blocks.push_back(block->region());
    });
    return snapshot;
  });
}

Block* Pool::AllocateRounded(Request& request) {
  request.size = std::min(request.bytes, kAboveAnyLimit);
  if (request.arena == nullptr) {
    request.arena = own_;
    if (direct_.load(std::memory_order_relaxed) && request.direct == nullptr) [[unlikely]] {
      request.direct = &options_.unpooled;
    }
  }
  if (request.stream != nullptr && context_stream_.load(std::memory_order_relaxed) == nullptr)
      [[unlikely]] {
    context_stream_ = options_.context_stream ? options_.context_stream(place()) : request.stream;
  }
  if (request.direct != nullptr) [[unlikely]] {
    return AllocateSlowly(request);
  }
  const bool huge = request.size >= least_rounded_to_pages_.load(std::memory_order_relaxed);
  request.size = RoundUp(request.size, huge ? kHugePage : alignment_);
  const bool small = request.size <= kLargestClass;
  const SizeClass rounded(small ? request.size : 1);
  if (small) request.size = rounded.size;
  if (request.address != nullptr) [[unlikely]] {
    return AllocateSlowly(request);
  }

  // Beside the rest of a device's call, the lock costs a large block little.
  ThreadCache* cache =
      small || !is_gpu_place(place()) ? CacheFor(request.arena, request.stream) : nullptr;
  if (cache != nullptr) {
    Block* cached = small ? cache->Pop(rounded.index).block : cache->PopLarge(request.size);
    if (cached != nullptr) return cached;
  }
  if (wants_reclaim_.load(std::memory_order_relaxed)) [[unlikely]] {
    ReclaimIfFree();
  }
  std::unique_lock lock(budget_.lock);
  TakeBackList(caches_.TakeFreed());
  Block* block = nullptr;
  if (cache != nullptr) {
    block = small ? TakeSmall(*cache, request) : TakeLarge(*cache, request);
  } else if (request.arena->gate().awake()) {
    block = request.arena->TakeIfReady(request.arena->BestFit(request), request);
  }
  const bool caches_hold_too_much = budget_.CachesHoldTooMuch();
  lock.unlock();
  if (block == nullptr) [[unlikely]] {
    block = AllocateSlowly(request);
    if (block == nullptr) return nullptr;
  } else if (caches_hold_too_much) [[unlikely]] {
    ShrinkCaches();
  }
  // Only now, since this may be the request that the idle memory was kept for.
  if (return_is_due_.load(std::memory_order_relaxed) && request.effort == AllocEffort::kInsist)
      [[unlikely]] {
    ReturnUnusedIfFree();
  }
  if (small && cache != nullptr) block->size_class = static_cast<std::uint8_t>(rounded.index);
  return block;
}

inline Block* Pool::TakeSmall(ThreadCache& cache, const Request& request) {
  const std::size_t size_class = SizeClass(request.size).index;
  if (caches_.RefillWithBatch(cache, size_class)) return cache.Pop(size_class).block;
  Block* block = own_->TakeIfReady(own_->BestFit(request), request);
  if (block == nullptr) return nullptr;
  const std::size_t most =
      std::min(cache.NextRefill(size_class), budget_.RoomInCaches() / request.size);
  std::array<CachedBlock, kBatch> room;
  const std::span<const CachedBlock> more = own_->TakeSeveral(request, std::span(room).last(most));
  if (more.empty()) return block;
  const bool cached = cache.Refill(size_class, more);
  budget_.HandOut(more.size() * request.size);
  if (cached) return block;
  for (const CachedBlock& each : more) own_->TakeBack(each.block);
  return block;
}

inline Block* Pool::TakeLarge(ThreadCache& cache, const Request& request) {
  const auto take_back = [&](Block* list) { TakeBackList(list); };
  if (caches_are_scattered_ && own_->HasSmallAmongLarge()) return nullptr;
  cache.NoteLargeRequest(request.size, take_back);
  Block* fit = own_->BestFit(request);
  // Cached blocks should not make the pool any longer.
  if ((fit == nullptr || BuddyAllocator::IsEndOfRange(fit)) &&
      cache.FlushLarge(/*forget=*/false, take_back)) {
    fit = own_->BestFit(request);
  }
  return own_->TakeIfReady(fit, request);
}

void Pool::ShrinkCaches() {
  const auto take_back = [&](Block* list) { TakeBackList(list); };
  ThreadCache* cache = caches_.ForThisThread(slot_);
  std::unique_lock lock(budget_.lock);
  if (budget_.CachesHoldTooMuch()) caches_.FlushBatches(take_back);
  if (budget_.CachesHoldTooMuch() && cache != nullptr) cache->Flush(take_back);
  if (!budget_.CachesHoldTooMuch()) return;
  lock.unlock();
  const std::lock_guard slow(budget_.slow_mutex);
  DrainCaches();
}

void Pool::Free(Block* block) noexcept {
  PoolArena& arena = *block->arena;
  const bool watched = watched_.load(std::memory_order_relaxed);
  if (watched) [[unlikely]] {
    if (lost_to_fork_) return;
    budget_.observer().Freed(block->region());
  }
  const bool reusable =
      (block->uses.empty() && block->ready.timeline == nullptr) || arena.FoldUses(block);
  if (!reusable || block->direct || &arena != own_) [[unlikely]] {
    return FreeUncommon(block, reusable);
  }
  if (watched) [[unlikely]] {
    budget_.observer().Reusable(block->region());
  }
  const bool small = block->size_class != Block::kUncached;
  const bool large = block->size > kLargestClass && !is_gpu_place(place());
  ThreadCache* cache = small || large ? CacheFor(own_, block->ready.timeline.get()) : nullptr;
  if (cache != nullptr && large) {
    if (cache->PushLarge(block)) return;
    cache->FlushLarge(/*forget=*/true, [&](Block* list) { caches_.FreeLater(list); });
    block->link = nullptr;
    return caches_.FreeLater(block);
  }
  if (cache != nullptr && cache->Push({block, block->ptr}, block->size_class)) return;

  const std::lock_guard lock(budget_.lock);
  if (cache != nullptr) {
    const auto take_back = [&](Block* list) { TakeBackList(list); };
    if (!caches_.PassOnBatch(*cache, block->size_class, take_back)) caches_are_scattered_ = true;
    if (cache->Push({block, block->ptr}, block->size_class)) return;
  }
  if (block->ready.timeline == nullptr) return arena.TakeBack(block);
  if (arena.TakeBackLater(block, /*has_uses=*/false)) wants_reclaim_ = true;
}

void Pool::FreeUncommon(Block* block, bool reusable) noexcept {
  PoolArena& arena = *block->arena;
  if (block->direct && reusable) {
    const std::lock_guard slow(budget_.slow_mutex);
    {
      const std::lock_guard lock(budget_.lock);
      budget_.TakeBack(block->size);
    }
    return direct_blocks_.Free(block);
  }
  if (reusable && arena.gate().awake()) budget_.observer().Reusable(block->region());
  std::shared_ptr<const SavedContents> saved;  // Its own free must come after the lock's end.
  const std::lock_guard lock(budget_.lock);
  if (block->direct) block->arena = nullptr;  // It is no longer live.
  if (arena.TakeBackLater(block, /*has_uses=*/!reusable)) wants_reclaim_ = true;
  saved = arena.TakeUnwantedContents();
}

}  // namespace paddle_lite::memory
