// What a pool tries, and in which order, when no ready block serves a request.
#include <algorithm>
#include <mutex>
#include <utility>

#include "memory/pool/pool.h"
#include "memory/pool/sizing.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

namespace {

using Search = PoolArena::Search;

void RequireAwake(PoolArena& arena, Place place) {
  if (!arena.gate().awake()) arena.gate().Refuse(place, "The block cannot be allocated");
}

}  // namespace

Block* Pool::AllocateSlowly(Request& request) {
  Block* block = nullptr;
  const auto attempt = [&] {
    std::unique_lock lock(budget_.lock);
    TakeBackList(caches_.TakeFreed());
    const bool rising = budget_.handed_out() + request.size > budget_.need();
    lock.unlock();
    const std::size_t before = budget_.system_allocations();
    block = request.direct != nullptr ? AllocateDirect(request) : AllocateWithoutWaiting(request);
    if (block != nullptr && budget_.system_allocations() > before) AfterGrowth(request, rising);
    return block != nullptr;
  };
  RequireAwake(*request.arena, place());
  if (Satisfy(request, attempt)) ShrinkCaches();
  return block;
}

bool Pool::Satisfy(Request& request, FunctionRef<bool()> attempt) {
  return budget_.Satisfy(
      request,
      {.attempt = attempt,
       .has_new_frees = [&] { return std::ranges::any_of(arenas_, &PoolArena::HasNewFrees); },
       .outstanding = [&] { return Outstanding(); },
       .describe = [&] { return Describe(request); }});
}

Block* Pool::AllocateWithoutWaiting(Request& request) {
  PoolArena& arena = *request.arena;
  const auto make_room = [&](std::size_t bytes) { return MakeRoomFor(request, bytes); };
  RequireAwake(arena, place());
  GrowAheadOnce();
  if (request.address != nullptr) {
    DrainAndReclaim();
    if (Block* block = arena.TakeAtAddress(request, make_room)) return block;
  }

  // Within the limit, growing is better than holding up other threads and streams.
  if (request.size > kLargestClass && arena.HasSmallAmongLarge()) DrainCaches();
  if (Block* block = arena.TakeMapped(request, Search::kBestFit)) return block;
  Reclaim(/*except=*/request.stream);
  if (Block* block = arena.TakeMapped(request, Search::kBestFit)) return block;
  if (!request.may_grow) return arena.TakeMapped(request, Search::kAnywhere);
  RemoveClosedArenas();
  if (Block* block = Grow(request, std::nullopt)) return block;

  DrainAndReclaim();
  if (Block* block = arena.TakeMapped(request, Search::kBestFit)) return block;
  if (Block* block = arena.TakeMapped(request, Search::kUsualPlaces)) return block;
  if (Block* block = Grow(request, make_room)) return block;
  if (Block* block = arena.TakeMapped(request, Search::kAnywhere)) return block;

  // Chunks are finer than a device's pages, so they can use the last of an odd limit.
  const bool has_both = !sources_.has_only_chunks() && sources_.chunks() != nullptr;
  if (!has_both || &arena != own_ || request.refused_by != RefusedBy::kNone) return nullptr;
  return arena.GrowByChunk(request, make_room);
}

Block* Pool::AllocateDirect(Request& request) {
  const auto make_room = [&](std::size_t bytes) { return MakeRoomFor(request, bytes); };
  Reclaim();
  Block* block = direct_blocks_.Allocate(request, std::nullopt);
  if (block == nullptr) {
    DrainAndReclaim();
    block = direct_blocks_.Allocate(request, make_room);
  }
  if (block == nullptr) return nullptr;
  block->arena = own_;
  const std::lock_guard lock(budget_.lock);
  budget_.HandOut(block->size);
  return block;
}

Block* Pool::Grow(Request& request, const MakeRoom& make_room) {
  // Chunks cannot sleep, so the application's arenas always take pages. See Note [Frees and ranks].
  const bool avoids_pages =
      request.arena == own_ && sources_.chunks() != nullptr &&
      (!IsWorthAPage(request.size, budget_.limit()) || sources_.MappingMayDeadlock());
  if (avoids_pages || sources_.pages() == nullptr) {
    return request.arena->GrowByChunk(request, make_room);
  }
  return request.arena->GrowByPages(request, make_room);
}

void Pool::GrowAheadOnce() {
  if (has_grown_ || options_.first_growth == nullptr || sources_.MappingMayDeadlock()) return;
  const std::size_t room = budget_.limit() - budget_.reserved();
  grown_ahead_ = RoundDown(std::min(options_.first_growth(place()), room), kHugePage);
  if (grown_ahead_ > 0) own_->GrowAhead(grown_ahead_);
  has_grown_ = true;
}

void Pool::AfterGrowth(const Request& request, bool rising) noexcept {
  idle_clock_.NoteGrowth(options_.now(), budget_.reserved());
  if (options_.watch_for_idle != nullptr && budget_.reserved() > kIdleMargin) {
    options_.watch_for_idle(place());
  }
  std::unique_lock lock(budget_.lock);
  const std::size_t most = MostToKeep(budget_.need(), rising) + grown_ahead_;
  lock.unlock();
  if (budget_.reserved() <= most || request.effort == AllocEffort::kTry) return;
  if (!is_cpu_place(place()) && IsWaitingForRanks()) return;  // See Note [Frees and ranks].
  try {
    Reclaim();
    ReleaseIdle(budget_.reserved() - std::min(most, budget_.reserved()), {.unit = kHugePage});
  } catch (const std::exception& error) {
    Log(LogLevel::kError, error.what());  // The caller has its block.
  }
}

bool Pool::MakeRoomFor(const Request& request, std::size_t bytes) {
  if (request.effort == AllocEffort::kTry) return false;  // Giving back may wait for the device.
  // Dropped symmetric memory may still take up a device.
  const bool refused = request.refused_by != RefusedBy::kNone;
  if (refused && is_gpu_place(place()) && PostponedCudaFree::RunAll()) return true;
  // Breaking up huge pages comes last.
  return (bytes != SIZE_MAX && ReleaseIdle(bytes, {.unit = kHugePage}) > 0) ||
         ReleaseIdle(bytes, {}) > 0;
}

std::size_t Pool::ReleaseIdle(std::size_t bytes, IdleRule rule) {
  std::size_t released = 0;
  for (PoolArena& arena : arenas_) {
    if (released >= bytes) break;
    // Sleep or Wake may be copying a block that has been freed since.
    if (arena.gate().state() == SleepGate::State::kChanging) continue;
    released += arena.ReleaseIdle(bytes == SIZE_MAX ? bytes : bytes - released, rule);
  }
  return released;
}

void Pool::DrainCaches() {
  caches_.Pause();
  {
    const std::lock_guard lock(budget_.lock);
    caches_.Drain([&](Block* list) { TakeBackList(list); });
    budget_.NoteCachesDrained();
    caches_are_scattered_ = false;
  }
  ResumeCaches();
}

// With the caches paused, every block passes through the pool.
void Pool::ResumeCaches() {
  watched_ = lost_to_fork_ || budget_.observer().WatchesBlocks();
  if (!direct_ && !fills_blocks_ && !watched_) caches_.Resume();
}

void Pool::Reclaim(const Timeline* except) {
  for (PoolArena& arena : arenas_) arena.Reclaim(direct_blocks_, except);
  wants_reclaim_ = false;
}

void Pool::DrainAndReclaim() {
  std::unique_lock lock(budget_.lock);
  const bool any_cached = caches_.CachedBytes() > 0;
  lock.unlock();
  if (any_cached) DrainCaches();
  Reclaim();
}

void Pool::ReclaimIfFree() {
  const std::unique_lock slow(budget_.slow_mutex, std::try_to_lock);
  if (slow.owns_lock()) Reclaim();
}

std::vector<StreamPoint> Pool::Outstanding() {
  std::vector<StreamPoint> points;
  if (cuda::LostToFork()) return points;
  for (PoolArena& arena : arenas_) arena.AppendOutstanding(points);
  return points;
}

Budget::Shortage Pool::Describe(const Request& request) {
  const SystemAllocator* allocator = request.direct ? request.direct->get() : sources_.chunks();
  // Only pages can serve the CPU, or an arena that is to sleep.
  const bool paged = request.direct == nullptr && (allocator == nullptr || request.arena != own_) &&
                     sources_.pages() != nullptr;
  const std::size_t granule = paged ? sources_.pages()->granule() : allocator->granule();
  Budget::Shortage shortage = {.largest_free_block = request.arena->LargestFreeBlock(),
                               .system_bytes = RoundUp(request.size, granule)};
  for (PoolArena& arena : arenas_) shortage.kept_for_graphs += arena.KeptBytes();
  if (request.refused_by == RefusedBy::kPages) {
    shortage.refusal = sources_.pages()->ExplainRefusal();
  } else if (request.refused_by == RefusedBy::kAllocator) {
    shortage.refusal = allocator->ExplainRefusal();
  }
  return shortage;
}

}  // namespace paddle_lite::memory
