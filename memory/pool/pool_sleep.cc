// A pool's part in the application's arenas. The recorder sees a sleep as frees, and a wake as
// allocations.
#include <algorithm>
#include <mutex>
#include <new>

#include "memory/pool/pool.h"
#include "platform/error.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

PoolArena& Pool::AddArena() {
  const std::lock_guard slow(budget_.slow_mutex);
  RemoveClosedArenas();
  std::list<PoolArena> added;
  PoolArena& arena = added.emplace_back(*this, budget_, sources_, /*is_own=*/false);
  const std::lock_guard lock(budget_.lock);
  arenas_.splice(arenas_.end(), added);
  ++arena_count;
  return arena;
}

void Pool::RemoveClosedArenas() {
  if (lost_to_fork_ || std::ranges::none_of(arenas_, &PoolArena::closed)) return;
  if (!is_cpu_place(place()) && IsWaitingForRanks()) return;  // See Note [Frees and ranks].
  for (auto next = arenas_.begin(); next != arenas_.end();) {
    const auto arena = next++;
    if (!arena->closed || !arena->MayHaveShrunk()) continue;
    // No block can ever use its idle memory.
    arena->Reclaim(direct_blocks_);
    arena->ReleaseIdle(SIZE_MAX, {});
    if (!arena->IsEmpty()) continue;
    std::list<PoolArena> removed;
    const std::lock_guard lock(budget_.lock);
    removed.splice(removed.end(), arenas_, arena);
    --arena_count;
  }
}

void Pool::RequirePages(std::string_view what) {
  if (lost_to_fork_) {
    Fail(ErrorCode::kUnavailable, what, " on ", place(), ": ", cuda::WhyNoDevices(), ".");
  }
  const std::lock_guard slow(budget_.slow_mutex);
  if (sources_.pages() != nullptr) return;
  Fail(ErrorCode::kUnimplemented, what, " on ", place(), " without virtual memory. ",
       sources_.WhyNoPages());
}

void Pool::RefuseAsleep(const std::byte* address) {
  const std::lock_guard lock(budget_.lock);
  for (PoolArena& arena : arenas_) {
    if (arena.gate().awake() || !arena.Holds(address)) continue;
    arena.gate().Refuse(place(), "The memory cannot be used");
  }
}

void Pool::WaitForFrees(PoolArena& arena, std::unique_lock<std::mutex>& slow) {
  arena.Reclaim(direct_blocks_);
  std::vector<StreamPoint> points;
  if (!cuda::LostToFork()) arena.AppendOutstanding(points);
  slow.unlock();
  for (const StreamPoint& point : points) point.Wait();
  slow.lock();
  arena.Reclaim(direct_blocks_);
}

void Pool::ShrinkArena(PoolArena& arena, std::size_t bytes) {
  if (!is_cpu_place(place()) && IsWaitingForRanks()) return;  // See Note [Frees and ranks].
  std::unique_lock slow(budget_.slow_mutex);
  arena.Reclaim(direct_blocks_);
  if (arena.ShrinkTo(bytes)) return;
  WaitForFrees(arena, slow);
  arena.ShrinkTo(bytes);
}

std::vector<Region> Pool::SettleArena(PoolArena& arena) {
  std::unique_lock slow(budget_.slow_mutex);
  WaitForFrees(arena, slow);
  return arena.LiveRuns();
}

void Pool::ReleaseIdleOf(PoolArena& arena) {
  if (lost_to_fork_) return;
  const std::lock_guard slow(budget_.slow_mutex);
  arena.ReleaseIdle(SIZE_MAX, {});
}

void Pool::UnmapArena(PoolArena& arena) noexcept {
  const std::lock_guard slow(budget_.slow_mutex);
  for (const Region block : WatchedBlocks(arena)) budget_.observer().Freed(block);
  arena.UnmapAll();
  const std::lock_guard lock(budget_.lock);
  budget_.ForgetNeed();
}

void Pool::MapArena(PoolArena& arena, std::span<const Region> runs) {
  Request request = {.bytes = TotalOf(runs), .arena = &arena, .size = TotalOf(runs)};
  const auto make_room = [&](std::size_t bytes) { return MakeRoomFor(request, bytes); };
  const auto attempt = [&] {
    if (!arena.MapAgain(request, runs, std::nullopt)) {
      DrainAndReclaim();
      if (!arena.MapAgain(request, runs, make_room)) return false;
    }
    for (const Region block : WatchedBlocks(arena)) {
      budget_.observer().Allocated(block, block.size, /*spare=*/false);
    }
    AfterGrowth(request, /*rising=*/false);
    return true;
  };
  try {
    Satisfy(request, attempt);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kResourceExhausted) {
      budget_.observer().Failed(request.bytes, error.what());
    }
    throw;
  }
  ShrinkCaches();
}

std::vector<Region> Pool::WatchedBlocks(PoolArena& arena) noexcept try {
  return watched_ && !arena.unmapped() ? arena.LiveBlocks() : std::vector<Region>();
} catch (const std::bad_alloc&) {
  return {};
}

}  // namespace paddle_lite::memory
