#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "memory/pool/buddy_allocator.h"
#include "memory/pool/limit.h"
#include "memory/pool/pending_frees.h"
#include "memory/pool/thread_cache.h"
#include "memory/pools.h"
#include "memory/system/system_allocator.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// How far an allocation goes once the pool is full.
enum class AllocEffort {
  kTry,  // It returns null rather than give chunks back, wait for a stream or ask the application.
  kInsist,  // It does all those, and then throws.
};

// The memory of one place, within its limit. Thread-safe.
//
// Two locks: `lock_` guards the bookkeeping and is never held across a call to the system or CUDA.
// `slow_mutex_`, taken first, lets one thread at a time grow, shrink or poll. Neither is held while
// waiting for a stream or calling the application's out-of-memory callback.
class Pool {
 public:
  Pool(Place place, Limit limit, std::unique_ptr<SystemAllocator> system);

  Place place() const { return place_; }

  // A block of at least `bytes`, which is not 0. `stream` is null for a host place.
  Block* Allocate(std::size_t bytes, const Timeline* stream, AllocEffort effort) {
    return watched_.load(std::memory_order_relaxed) ? AllocateWatched(bytes, stream, effort)
                                                    : AllocateRounded(bytes, stream, effort);
  }
  // A block of its own from `source`, which counts against the limit like any other.
  Block* AllocateFrom(std::size_t bytes, const std::shared_ptr<SystemAllocator>& source);
  // Takes the block back once its `uses` are done. It allocates nothing.
  void Free(Block* block) noexcept;

  Stats GetStats();
  void ResetPeaks();
  std::size_t Release();

  Limit limit();
  void SetLimit(Limit limit);
  void SetOutOfMemoryCallback(OutOfMemoryCallback callback);
  // Reads --use_system_allocator and --init_allocated_mem, and whether a recording is being made.
  void ApplyDebugFlags();
  bool fills_blocks() const { return fills_blocks_.load(std::memory_order_relaxed); }

  void BeforeFork();
  void AfterFork(bool in_child);

  // For tests, while no other thread uses the pool and no block is pending or direct.
  bool CheckInvariants();

 private:
  struct ChunkSize {
    std::size_t least;
    std::size_t wanted;
    std::size_t surplus = 0;  // Idle bytes to give back first.
    bool mix_sizes = false;   // Whether small and large blocks share chunks from now on.
  };

  // One block may keep at most this part of the limit idle in its chunk.
  static constexpr std::size_t kHeldIdleShareOfLimit = 4;
  struct Request {
    std::size_t bytes;  // As asked.
    std::size_t size;   // Rounded.
    const Timeline* stream;
    const std::shared_ptr<SystemAllocator>* direct;  // Its source, if it bypasses the pool.
    AllocEffort effort;
    bool refused_by_system = false;
    std::uint8_t cached_class = Block::kUncached;  // Set if a cached block would do.
  };

  // pool.cc: the common paths.
  Block* AllocateRounded(std::size_t bytes, const Timeline* stream, AllocEffort effort);
  Block* AllocateWatched(std::size_t bytes, const Timeline* stream, AllocEffort effort);
  Block* AllocateGuarded(std::size_t bytes, AllocEffort effort);
  Block* TakeFree(const Request& request, bool anywhere = false);
  void HandOut(Block* block);
  // Moves a block's one use, if it has one, to `ready`. False if the block has to wait.
  bool FoldUses(Block* block) const;
  // These need lock_.
  void TakeBack(Block* list);
  void FreeForStream(Block* block);
  void Postpone(Block* block);
  void CountUnsettled();
  std::size_t AllocatedBytes() const;
  bool IsCacheStream(const Timeline* stream) const;

  // pool_growth.cc: growing, shrinking and running out. All but the first three need slow_mutex_.
  void ReclaimIfFree();
  Block* AllocateSlowly(Request request);
  Block* AllocateOrWait(Request& request);
  Block* AllocateWithoutWaiting(Request& request);
  Block* TakeReclaimed(const Request& request);
  Block* Grow(Request& request, bool make_room);
  ChunkSize ChunkSizeFor(const Request& request);
  std::optional<std::size_t> FirstDeviceChunk() const;
  std::size_t ReleaseIdle(std::size_t bytes);
  void ReturnToSystem(SystemAllocator& system, Region region);
  void FreeDirect(Block* block);
  SystemAllocator& SystemFor(const Request& request) const;
  void DrainCaches();
  void ResumeCaches();
  void Reclaim();
  void SettleStreams();
  std::vector<StreamPoint> Outstanding();
  std::size_t SystemBytesFor(const Request& request) const;
  std::string ExplainFailure(const Request& request);

  // pool_recording.cc.
  Block* Record(std::size_t bytes, AllocEffort effort, FunctionRef<Block*()> allocate);
  void NoteSnapshot();

  const Place place_;
  const std::size_t alignment_;
  const bool poisons_;  // For AddressSanitizer.
  const std::shared_ptr<SystemAllocator> system_;
  const std::shared_ptr<SystemAllocator> unpooled_;  // For --use_system_allocator.
  std::atomic<const Timeline*> home_{nullptr};       // A device's context stream.
  std::atomic<bool> direct_{false};
  std::atomic<bool> fills_blocks_{false};
  std::atomic<bool> recorded_{false};
  bool lost_to_fork_ = false;
  std::atomic<bool> watched_{false};  // Poisoned, recorded or lost: one test on the common paths.
  std::atomic<bool> wants_reclaim_{false};
  CacheSet caches_;

  alignas(64) SpinLock lock_;
  std::size_t handed_out_ = 0;  // Live and cached blocks.
  std::size_t most_handed_out_ = 0;
  // Each pending free and each stream's free lists hold on to a timeline. A pool that has room
  // would never ask whether those are done, so it also does when they have doubled, plus this many.
  static constexpr std::size_t kUnsettledBetweenReclaims = 16;
  std::size_t frees_until_reclaim_ = kUnsettledBetweenReclaims;
  BuddyAllocator buddy_;
  Stats stats_;  // Its `reserved` and `limit` change under both locks.
  // What last filled a thread's cache. Where one thread allocates and another frees, blocks come
  // back this way without being merged and split again. They are not in `handed_out_`.
  static inline constinit const std::atomic<bool> kNeverPaused{false};
  ThreadCache overflow_{kNeverPaused};

  std::mutex slow_mutex_;
  PendingFrees pending_;
  Block* direct_blocks_ = nullptr;  // Linked by `prev` and `next`.
  std::string limit_origin_;
  std::shared_ptr<const OutOfMemoryCallback> callback_;
};

}  // namespace paddle_lite::memory
