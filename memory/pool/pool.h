#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "memory/pool/budget.h"
#include "memory/pool/direct_blocks.h"
#include "memory/pool/idle_clock.h"
#include "memory/pool/limit.h"
#include "memory/pool/observer.h"
#include "memory/pool/pool_arena.h"
#include "memory/pool/request.h"
#include "memory/pool/sources.h"
#include "memory/pool/thread_cache.h"
#include "memory/pools.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// All that a pool knows of the world.
struct PoolOptions {
  Place place;
  Limit limit;
  std::unique_ptr<PageSource> pages = nullptr;
  std::shared_ptr<SystemAllocator> chunks = nullptr;
  std::shared_ptr<SystemAllocator> unpooled = nullptr;  // For DebugModes::direct.
  std::unique_ptr<PoolObserver> observer = std::make_unique<PoolObserver>();
  // The stream whose blocks the threads cache. Without it, that is the first to be seen.
  const Timeline* (*context_stream)(Place place) = nullptr;
  // How much to take at the first growth, ahead of the requests.
  std::size_t (*first_growth)(Place place) = nullptr;
  // Called when the pool has grown large enough for TickIdleClock to matter.
  void (*watch_for_idle)(Place place) noexcept = nullptr;
  IdleClock::Time (*now)() noexcept = std::chrono::steady_clock::now;
};

struct DebugModes {
  bool direct = false;  // Each block of the pool's own arena comes straight from the system.
  bool fill = false;    // Each block is to be filled.
};

// The memory of one place: thread caches in front of arenas, under one budget. Thread-safe; see
// Note [Pool locks].
class Pool {
 public:
  explicit Pool(PoolOptions options);

  Place place() const { return budget_.place(); }

  // pool.cc: the common paths.

  Block* Allocate(Request& request) {
    return watched_.load(std::memory_order_relaxed) ? AllocateWatched(request)
                                                    : AllocateRounded(request);
  }
  // Takes the block back once its `uses` are done. It allocates nothing.
  void Free(Block* block) noexcept;
  bool fills_blocks() const { return fills_blocks_.load(std::memory_order_relaxed); }

  // pool_control.cc: what the application and the flags ask of it.

  Stats GetStats();
  void ResetPeaks();
  std::size_t Release();
  Limit limit();
  void SetLimit(Limit limit);
  void SetOutOfMemoryCallback(OutOfMemoryCallback callback) {
    budget_.SetOutOfMemoryCallback(std::move(callback));
  }
  // Also asks the observer again whether it watches blocks.
  void SetDebugModes(DebugModes modes);
  // Gives everything back first. Throws, changing nothing, if a block is live. False if they
  // were so already.
  bool TurnPagesOff(bool off);
  // Lets another device reach the pool's pages. False if it has some that the device cannot.
  bool GrantAccess(int peer);
  // One tick of the IdleClock. If the pool is too small to go on watching, it calls `stop` before
  // it can grow again, and returns false.
  bool TickIdleClock(FunctionRef<void()> stop) noexcept;
  void BeforeFork();
  void AfterFork(bool in_child);
  // For tests, while no other thread uses the pool and no block is pending or direct.
  bool CheckInvariants();

  // pool_sleep.cc: the arenas of the application.

  // It lasts until it is `closed` and has no blocks.
  PoolArena& AddArena();
  // Throws kUnimplemented unless the pool maps pages. `what` starts the message.
  void RequirePages(std::string_view what);
  void RefuseAsleep(const std::byte* address);
  // See memory::ShrinkArena.
  void ShrinkArena(PoolArena& arena, std::size_t bytes);
  // The arena's gate must be changing for these.
  // Waits for its frees, and returns the runs of the blocks that are left.
  std::vector<Region> SettleArena(PoolArena& arena);
  void ReleaseIdleOf(PoolArena& arena);
  void UnmapArena(PoolArena& arena) noexcept;
  // Throws as an allocation does.
  void MapArena(PoolArena& arena, std::span<const Region> runs);

 private:
  // pool.cc.
  Block* AllocateWatched(Request& request);
  Block* AllocateRounded(Request& request);
  Block* TakeSmall(ThreadCache& cache, const Request& request);
  Block* TakeLarge(ThreadCache& cache, const Request& request);
  // A block that still has uses, is direct, or is in an arena of the application.
  void FreeUncommon(Block* block, bool reusable) noexcept;
  // Null unless the thread may cache blocks of that arena and stream.
  ThreadCache* CacheFor(const PoolArena* arena, const Timeline* stream);
  void TakeBackList(Block* list);  // Needs the spin lock.
                                   // See Note [Peak error].
  void ShrinkCaches();
  void NoteSnapshot();

  // pool_growth.cc. All but the first three need the slow mutex.
  Block* AllocateSlowly(Request& request);
  bool Satisfy(Request& request, FunctionRef<bool()> attempt);
  void ReclaimIfFree();
  Block* AllocateWithoutWaiting(Request& request);
  Block* AllocateDirect(Request& request);
  Block* Grow(Request& request, const MakeRoom& make_room);
  void GrowAheadOnce();
  void AfterGrowth(const Request& request, bool rising) noexcept;
  bool MakeRoomFor(const Request& request, std::size_t bytes);
  std::size_t ReleaseIdle(std::size_t bytes, IdleRule rule);
  void DrainCaches();
  void ResumeCaches();
  void Reclaim(const Timeline* except = nullptr);
  void DrainAndReclaim();
  std::vector<StreamPoint> Outstanding();
  Budget::Shortage Describe(const Request& request);

  // pool_control.cc. See Note [Unused memory]. Only the second needs the slow mutex.
  void ReturnUnusedIfFree() noexcept;
  void ReturnUnused() noexcept;

  // pool_sleep.cc. These need it.
  void RemoveClosedArenas();
  // It lets go of the mutex while it waits.
  void WaitForFrees(PoolArena& arena, std::unique_lock<std::mutex>& slow);
  // Its live blocks, if the observer wants to hear of them.
  std::vector<Region> WatchedBlocks(PoolArena& arena) noexcept;

  // What the common paths read and nobody often writes.
  const int slot_;
  const std::size_t alignment_;
  std::atomic<const Timeline*> context_stream_{nullptr};
  std::atomic<bool> direct_{false};
  std::atomic<bool> fills_blocks_{false};
  bool lost_to_fork_ = false;
  std::atomic<bool> watched_{false};  // Observed or lost: one test on the common paths.
  std::atomic<bool> wants_reclaim_{false};
  std::atomic<bool> return_is_due_{false};
  std::atomic<std::size_t> least_rounded_to_pages_;
  PoolArena* own_ = nullptr;
  PoolOptions options_;

  CacheSet caches_;
  Budget budget_;
  std::list<PoolArena> arenas_;  // Its own is the first. It changes under both locks.

  // Under the spin lock. Very many small blocks among the large ones have been freed, and the few
  // that the caches kept now cut the space up.
  bool caches_are_scattered_ = false;

  // Under the slow mutex.
  Sources sources_;
  DirectBlocks direct_blocks_{budget_};
  IdleClock idle_clock_;
  bool has_grown_ = false;
  std::size_t grown_ahead_ = 0;
  // A bit for each device: those that GrantAccess has dealt with, and those that it failed for.
  std::atomic<std::uint64_t> peers_asked_{0};
  std::atomic<std::uint64_t> peers_refused_{0};
};

}  // namespace paddle_lite::memory
