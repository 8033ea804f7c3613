// What the application, the flags and the process ask of a pool.
#include <mutex>
#include <new>
#include <utility>

#include "memory/pool/pool.h"
#include "memory/pool/sizing.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

Stats Pool::GetStats() {
  const std::lock_guard lock(budget_.lock);
  TakeBackList(caches_.TakeFreed());
  Stats stats = budget_.GetStats();
  if (is_cpu_place(place())) stats.pageable = stats.reserved;
  if (sources_.chunks() != nullptr) sources_.chunks()->Classify(stats);
  return stats;
}

void Pool::ResetPeaks() {
  const std::lock_guard slow(budget_.slow_mutex);
  caches_.Pause();  // Or blocks from the caches could pass the new peak unseen.
  {
    const std::lock_guard lock(budget_.lock);
    caches_.Drain([&](Block* list) { TakeBackList(list); });
    budget_.ResetPeaks();
  }
  ResumeCaches();
}

std::size_t Pool::Release() {
  if (lost_to_fork_) return 0;
  budget_.observer().Released();
  std::unique_lock slow(budget_.slow_mutex);
  DrainAndReclaim();
  // Nothing else would ever find out that a stream which was given back has finished.
  std::vector<StreamPoint> points = Outstanding();
  slow.unlock();
  std::erase_if(points, [](const StreamPoint& point) { return !point.timeline->given_back(); });
  for (const StreamPoint& point : points) point.Wait();
  slow.lock();
  if (!points.empty()) Reclaim();
  if (is_gpu_place(place())) PostponedCudaFree::RunAll();
  const std::size_t released = ReleaseIdle(SIZE_MAX, {});
  RemoveClosedArenas();
  idle_clock_ = {};
  grown_ahead_ = 0;
  const std::lock_guard lock(budget_.lock);
  for (PoolArena& arena : arenas_) arena.ShrinkRecords();
  budget_.ForgetNeed();
  return released;
}

// A call to CUDA from a thread that the application does not know of could end its graph capture,
// or wait for a kernel that waits for its next launch. So whatever needs one is left to an
// allocation.
bool Pool::TickIdleClock(FunctionRef<void()> stop) noexcept {
  const std::lock_guard slow(budget_.slow_mutex);
  if (lost_to_fork_ || budget_.reserved() <= kIdleMargin) {
    stop();
    return false;
  }
  if (!idle_clock_.Tick(options_.now())) return true;
  const Stats stats = GetStats();
  if (stats.reserved - stats.allocated <= kIdleMargin) return true;
  DrainCaches();
  wants_reclaim_ = true;
  if (stats.cuda_pinned > 0) {
    return_is_due_ = true;
  } else {
    ReturnUnused();
  }
  return true;
}

void Pool::ReturnUnusedIfFree() noexcept {
  const std::unique_lock slow(budget_.slow_mutex, std::try_to_lock);
  if (!slow.owns_lock() || !return_is_due_.exchange(false)) return;
  if (!IsWaitingForRanks()) ReturnUnused();  // See Note [Frees and ranks].
}

void Pool::ReturnUnused() noexcept try {
  const std::size_t before = budget_.reserved();
  if (ReleaseIdle(SIZE_MAX, {.unit = kHugePage, .only_unused = true}) > 0) {
    idle_clock_.NoteReturn(options_.now(), before, budget_.reserved());
    const std::lock_guard lock(budget_.lock);
    for (PoolArena& arena : arenas_) arena.ShrinkRecords();
    budget_.ForgetNeed();
  }
  for (PoolArena& arena : arenas_) arena.MarkIdleAsUnused();
} catch (const std::bad_alloc&) {
  return;  // The next tick tries again.
}

Limit Pool::limit() {
  const std::lock_guard slow(budget_.slow_mutex);
  return {budget_.limit(), budget_.limit_origin()};
}

void Pool::SetLimit(Limit limit) {
  if (lost_to_fork_) return;
  const bool nothing = limit.bytes == 0;
  const auto shrink = [&](std::size_t bytes) {
    DrainAndReclaim();
    const std::size_t released = nothing ? 0 : ReleaseIdle(bytes, {.unit = kHugePage});
    if (released < bytes) ReleaseIdle(nothing ? SIZE_MAX : bytes - released, {});
  };
  budget_.SetLimit(std::move(limit), shrink, [&] { return Outstanding(); });
  {
    const std::lock_guard slow(budget_.slow_mutex);
    const std::lock_guard lock(budget_.lock);
    for (PoolArena& arena : arenas_) arena.SetLimit(budget_.limit());
    least_rounded_to_pages_ = LeastRoundedToPages(place(), budget_.limit());
  }
  ShrinkCaches();
}

void Pool::SetDebugModes(DebugModes modes) {
  const std::lock_guard slow(budget_.slow_mutex);
  direct_ = modes.direct;
  fills_blocks_ = modes.fill;
  DrainCaches();
}

bool Pool::TurnPagesOff(bool off) {
  std::unique_lock slow(budget_.slow_mutex);
  if (off == sources_.pages_turned_off()) return false;
  DrainAndReclaim();
  const std::vector<StreamPoint> points = Outstanding();
  const auto refuse_unless = [&](bool empty) {
    if (empty) return;
    Fail(ErrorCode::kPreconditionNotMet, "Cannot change --gpu_memory_backend: ", place(),
         " has live blocks. Set it before the first allocation on a device.");
  };
  refuse_unless(budget_.Allocated() == 0);
  slow.unlock();
  for (const StreamPoint& point : points) point.Wait();
  slow.lock();
  Reclaim();
  ReleaseIdle(SIZE_MAX, {});
  for (PoolArena& arena : arenas_) refuse_unless(arena.IsEmpty());
  sources_.TurnPagesOff(off);
  peers_asked_ = 0;
  peers_refused_ = 0;
  return true;
}

bool Pool::GrantAccess(int peer) {
  const std::uint64_t bit = std::uint64_t{1} << peer;
  if ((peers_asked_ & bit) == 0) {
    const std::lock_guard slow(budget_.slow_mutex);
    PageSource* pages = (peers_asked_ & bit) == 0 ? sources_.pages() : nullptr;
    if (pages != nullptr) {
      std::vector<Region> mappings;
      for (const PoolArena& arena : arenas_) {
        for (const Region mapping : arena.MappedPages()) mappings.push_back(mapping);
      }
      if (!pages->GrantAccess(peer, mappings)) peers_refused_ |= bit;
    }
    peers_asked_ |= bit;
  }
  return (peers_refused_ & bit) == 0;
}

void Pool::BeforeFork() {
  budget_.slow_mutex.lock();
  caches_.Pause();
  budget_.lock.lock();
}

void Pool::AfterFork(bool in_child) {
  if (in_child) {
    // The driver keeps device and pinned memory out of a child.
    Stats stats;
    if (sources_.chunks() != nullptr) sources_.chunks()->Classify(stats);
    lost_to_fork_ = is_gpu_place(place()) || stats.cuda_pinned > 0;
    caches_.ForgetOtherThreads(slot_);
  }
  budget_.lock.unlock();
  ResumeCaches();
  budget_.slow_mutex.unlock();
}

bool Pool::CheckInvariants() {
  const std::lock_guard slow(budget_.slow_mutex);
  recorder::PoolSnapshot all;
  bool sound = budget_.reserved() <= budget_.limit();
  for (PoolArena& arena : arenas_) {
    sound = sound && arena.CheckInvariants();
    arena.AddToSnapshot(all);
  }
  const std::lock_guard lock(budget_.lock);
  return sound && TotalOf(all.chunks) + TotalOf(all.pages) == budget_.reserved() &&
         TotalOf(all.blocks) == budget_.handed_out();
}

}  // namespace paddle_lite::memory
