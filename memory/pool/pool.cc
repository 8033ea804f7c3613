#include "memory/pool/pool.h"

#include <algorithm>
#include <utility>

#include "memory/pool/poison.h"
#include "memory/recording/recorder.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Rounding cannot overflow it.
constexpr std::size_t kAboveAnyLimit = std::size_t{1} << 60;

Pool::Pool(Place place, Limit limit, std::unique_ptr<SystemAllocator> system)
    : place_(place),
      alignment_(is_gpu_place(place) ? 256 : 64),
      poisons_(!is_gpu_place(place) && !system->is_model() && HasAddressSanitizer()),
      system_(std::move(system)),
      unpooled_(is_cpu_place(place) ? MakeHeapAllocator() : system_),
      buddy_(system_->one_range()),
      stats_{.limit = limit.bytes},
      limit_origin_(std::move(limit.origin)) {
  buddy_.set_most_held_idle(stats_.limit / kHeldIdleShareOfLimit);
  ApplyDebugFlags();
}

inline bool Pool::IsCacheStream(const Timeline* stream) const {
  return stream == nullptr || stream == home_.load(std::memory_order_relaxed);
}

Block* Pool::AllocateWatched(std::size_t bytes, const Timeline* stream, AllocEffort effort) {
  return Record(bytes, effort, [&] {
    return poisons_ ? AllocateGuarded(bytes, effort) : AllocateRounded(bytes, stream, effort);
  });
}

Block* Pool::AllocateGuarded(std::size_t bytes, AllocEffort effort) {
  // A gap after the block, where that does not change what fits the limit or how chunks are used.
  constexpr std::size_t kGap = 64;
  const bool gap = bytes <= kLargestCached - kGap && !direct_;
  Block* block = gap ? AllocateRounded(bytes + kGap, nullptr, AllocEffort::kTry) : nullptr;
  if (block == nullptr) block = AllocateRounded(bytes, nullptr, effort);
  if (block != nullptr) Unpoison({block->ptr, bytes});
  return block;
}

[[gnu::flatten]] Block* Pool::AllocateRounded(std::size_t bytes, const Timeline* stream,
                                              AllocEffort effort) {
  if (stream != nullptr && home_.load(std::memory_order_relaxed) == nullptr) [[unlikely]] {
    home_ = system_->is_model() ? stream : TimelineOf(DefaultStream(place_)).get();
  }
  const std::size_t bounded = std::min(bytes, kAboveAnyLimit);
  Request request = {bytes, RoundUp(bounded, alignment_), stream,
                     direct_.load(std::memory_order_relaxed) ? &unpooled_ : nullptr, effort};
  if (request.direct || lost_to_fork_) [[unlikely]] {
    request.size = bounded;
    return AllocateSlowly(request);
  }
  std::uint8_t size_class = Block::kUncached;
  if (request.size <= kLargestCached) {
    const SizeClass rounded(request.size);
    ThreadCache* cache = IsCacheStream(stream) ? caches_.ForThisThread(SlotOf(place_)) : nullptr;
    if (Block* block = cache == nullptr ? nullptr : cache->Pop(rounded.index)) return block;
    request.size = rounded.size;
    // Another stream takes nothing from a cache, so its blocks would only pile up there.
    if (IsCacheStream(stream)) size_class = static_cast<std::uint8_t>(rounded.index);
    if (cache != nullptr) request.cached_class = size_class;
  }
  if (wants_reclaim_.load(std::memory_order_relaxed)) [[unlikely]] {
    ReclaimIfFree();
  }
  Block* block = TakeFree(request);
  if (block == nullptr) [[unlikely]] {
    block = AllocateSlowly(request);
    if (block == nullptr) return nullptr;
  }
  block->size_class = size_class;
  return block;
}

Block* Pool::AllocateFrom(std::size_t bytes, const std::shared_ptr<SystemAllocator>& source) {
  const Request request = {bytes, std::min(bytes, kAboveAnyLimit), nullptr, &source,
                           AllocEffort::kInsist};
  Block* block = Record(bytes, AllocEffort::kInsist, [&] { return AllocateSlowly(request); });
  if (poisons_) Unpoison({block->ptr, bytes});
  return block;
}

void Pool::Free(Block* block) noexcept {
  if (watched_.load(std::memory_order_relaxed)) [[unlikely]] {
    if (lost_to_fork_) return;
    if (recorded_) recorder::Freed(place_, block->ptr);
  }
  const bool reusable =
      (block->uses.empty() && block->ready.timeline == nullptr) || FoldUses(block);
  if (!reusable || block->direct) [[unlikely]] {
    {
      const std::lock_guard lock(lock_);
      if (!reusable) return Postpone(block);
      handed_out_ -= block->size;
    }
    const std::lock_guard lock(slow_mutex_);
    return FreeDirect(block);
  }
  if (poisons_) Poison({block->ptr, block->size});
  ThreadCache* full = nullptr;
  if (block->size_class != Block::kUncached && IsCacheStream(block->ready.timeline.get())) {
    if (ThreadCache* cache = caches_.ForThisThread(block->slot)) {
      if (cache->Push(block)) return;
      full = cache;
    }
  }
  const std::lock_guard lock(lock_);
  if (full != nullptr) [[unlikely]] {
    // Start afresh, or sizes that are no longer asked for would fill the cache for good.
    const auto take = [&](Block* list) { TakeBack(list); };
    handed_out_ += overflow_.bytes();
    if (caches_.HasSeveral()) {
      full->HandOver(overflow_, take);
    } else {
      full->Flush(take);
    }
    handed_out_ -= overflow_.bytes();
    if (full->Push(block)) return;
  }
  if (block->ready.timeline != nullptr) return FreeForStream(block);
  handed_out_ -= block->size;
  buddy_.Free(block);
}

void Pool::FreeForStream(Block* block) {
  if (!buddy_.HasListsFor(block->ready.timeline.get())) return Postpone(block);
  const std::size_t streams = buddy_.stream_count();
  handed_out_ -= block->size;
  buddy_.Free(block);
  if (buddy_.stream_count() > streams) CountUnsettled();
}

void Pool::Postpone(Block* block) {
  handed_out_ -= block->size;
  pending_.Add(block);
  CountUnsettled();
}

void Pool::CountUnsettled() {
  if (frees_until_reclaim_ > 0 && --frees_until_reclaim_ == 0) wants_reclaim_ = true;
}

Block* Pool::TakeFree(const Request& request, bool anywhere) {
  if (request.direct) return nullptr;
  const std::lock_guard lock(lock_);
  Block* block =
      request.cached_class == Block::kUncached ? nullptr : overflow_.Pop(request.cached_class);
  if (block == nullptr) block = buddy_.Allocate(request.size, request.stream, anywhere);
  if (block != nullptr) HandOut(block);
  return block;
}

void Pool::HandOut(Block* block) {
  block->pool = this;
  block->slot = static_cast<std::uint8_t>(SlotOf(place_));
  handed_out_ += block->size;
  // Summing the caches reads other threads' memory, so do it only at a new high.
  if (handed_out_ > most_handed_out_) [[unlikely]] {
    most_handed_out_ = handed_out_;
    stats_.peak_allocated = std::max(stats_.peak_allocated, AllocatedBytes());
  }
}

bool Pool::FoldUses(Block* block) const {
  for (StreamPoint& use : block->uses) {
    use.FallBackToWholeDevice();
    use.ticket = use.timeline->Resolve(use.ticket);
  }
  std::erase_if(block->uses, [](const StreamPoint& use) { return use.KnownDone(); });
  if (block->uses.empty()) {
    // Its owner may have failed before it declared anything, so earlier work still counts.
    if (block->ready.KnownDone()) block->ready = {};
    return true;
  }
  block->ready = {};
  // The host touches its memory at once, so only a device block can ride on a stream's order.
  if (block->uses.size() > 1 || !is_gpu_place(place_) || block->direct) return false;
  block->ready = std::move(block->uses.front());
  block->uses.clear();
  return true;
}

void Pool::TakeBack(Block* list) {
  while (list != nullptr) {
    handed_out_ -= list->size;
    buddy_.Free(std::exchange(list, list->link));
  }
}

std::size_t Pool::AllocatedBytes() const {
  return handed_out_ - std::min(handed_out_, caches_.CachedBytes());
}

Stats Pool::GetStats() {
  const std::lock_guard lock(lock_);
  stats_.allocated = AllocatedBytes();
  stats_.peak_allocated = std::max(stats_.peak_allocated, stats_.allocated);
  Stats stats = stats_;
  system_->Classify(stats);
  return stats;
}

void Pool::ResetPeaks() {
  const std::lock_guard slow(slow_mutex_);
  DrainCaches();  // Or blocks from the caches could pass the new peak unseen.
  const std::lock_guard lock(lock_);
  most_handed_out_ = handed_out_;
  stats_.peak_allocated = AllocatedBytes();
  stats_.peak_reserved = stats_.reserved;
}

Limit Pool::limit() {
  const std::lock_guard lock(slow_mutex_);
  return {stats_.limit, limit_origin_};
}

void Pool::SetOutOfMemoryCallback(OutOfMemoryCallback callback) {
  std::shared_ptr<const OutOfMemoryCallback> shared;
  if (callback) shared = std::make_shared<const OutOfMemoryCallback>(std::move(callback));
  const std::lock_guard lock(slow_mutex_);
  callback_.swap(shared);
}

void Pool::ApplyDebugFlags() {
  if (system_->is_model()) return;
  const bool direct = FlagValue(Flag::kUseSystemAllocator) != 0;
  const bool fill = FlagValue(Flag::kInitAllocatedMem) != 0;
  const std::lock_guard lock(slow_mutex_);
  direct_ = direct;
  fills_blocks_ = fill;
  recorded_ = recorder::IsOn();
  DrainCaches();
}

void Pool::DrainCaches() {
  caches_.Pause();
  {
    const std::lock_guard lock(lock_);
    const auto take = [&](Block* list) { TakeBack(list); };
    caches_.Drain(take);
    handed_out_ += overflow_.bytes();
    overflow_.Flush(take);
  }
  ResumeCaches();
}

// With the caches paused, every block passes through the pool.
void Pool::ResumeCaches() {
  watched_ = poisons_ || recorded_ || lost_to_fork_;
  if (!direct_ && !fills_blocks_ && !watched_) caches_.Resume();
}

void Pool::BeforeFork() {
  slow_mutex_.lock();
  caches_.Pause();
  lock_.lock();
}

void Pool::AfterFork(bool in_child) {
  if (in_child) {
    // The driver keeps device and pinned memory out of a child.
    Stats stats;
    system_->Classify(stats);
    lost_to_fork_ = is_gpu_place(place_) || stats.cuda_pinned > 0;
    caches_.ForgetOtherThreads(SlotOf(place_));
  }
  lock_.unlock();
  ResumeCaches();
  slow_mutex_.unlock();
}

bool Pool::CheckInvariants() {
  const std::lock_guard lock(lock_);
  return stats_.reserved <= stats_.limit &&
         buddy_.CheckInvariants(stats_.reserved - handed_out_ - overflow_.bytes());
}

}  // namespace paddle_lite::memory
