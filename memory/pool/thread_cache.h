// Per-thread lists of small free blocks.
//
// Note [Pausing caches]: a cache's owner uses no atomic instruction, yet a pool that is short of
// memory must be able to empty every cache. The owner sets `busy` and then reads `paused`; the pool
// sets `paused`, has the kernel run a memory barrier on every thread (membarrier), and then waits
// for `busy` to clear. One of the two always sees the other.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <utility>

#include "memory/pool/block.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// A pool's index: the CPU, pinned memory, then each device.
inline constexpr int kPoolSlots = 2 + cuda::kMaxDevices;
constexpr int SlotOf(Place place) {
  return is_gpu_place(place) ? 2 + place.device() : is_cpu_place(place) ? 0 : 1;
}

inline constexpr std::size_t kLargestCached = 256 * kKiB;
inline constexpr std::size_t kCacheCapacity = 2 * kMiB;

// Multiples of 64 bytes up to 2 KiB, and then sixteen sizes to each doubling.
struct SizeClass {
  // `bytes` is from 1 to kLargestCached.
  explicit constexpr SizeClass(std::size_t bytes) {
    const std::size_t last = bytes - 1;
    // The branch spares the commonest sizes a bit scan, which is slow on AMD's cores.
    if (last < 2048) [[likely]] {
      index = last / 64;
      size = (index + 1) * 64;
      return;
    }
    const std::size_t shift = std::bit_width(last) - 5;
    index = (shift - 6) * 16 + (last >> shift);
    size = ((last >> shift) + 1) << shift;
  }

  std::size_t index = 0;
  std::size_t size = 0;
};

// One thread's cache for one pool.
class alignas(64) ThreadCache {
 public:
  explicit ThreadCache(const std::atomic<bool>& paused) : paused_(paused) {}

  // Null if the list is empty or the caches are paused.
  Block* Pop(std::size_t size_class) {
    Block* block = Enter() ? heads_[size_class] : nullptr;
    if (block != nullptr) [[likely]] {
      heads_[size_class] = block->link;
      bytes_.store(bytes() - block->size, std::memory_order_relaxed);
    }
    Leave();
    return block;
  }

  // False if the cache is full or paused.
  bool Push(Block* block) {
    if (Enter()) [[likely]] {
      const std::size_t total = bytes() + block->size;
      if (total <= kCacheCapacity) [[likely]] {
        block->link = std::exchange(heads_[block->size_class], block);
        bytes_.store(total, std::memory_order_relaxed);
        Leave();
        return true;
      }
    }
    Leave();
    return false;
  }

  // For the owner: empties the cache, unless it is paused. `take` gets linked lists of blocks.
  void Flush(FunctionRef<void(Block*)> take);
  // The same, but the blocks move to `successor`, and `take` gets those that were there.
  void HandOver(ThreadCache& successor, FunctionRef<void(Block*)> take);
  // For the owner: lets a later thread have the cache, with what is in it.
  void Disown() { owned_.store(false, std::memory_order_release); }

  std::size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

 private:
  friend class CacheSet;

  bool Enter() {
    busy_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return __builtin_expect(!paused_.load(std::memory_order_acquire), true);
  }
  void Leave() { busy_.store(false, std::memory_order_release); }
  void Empty(FunctionRef<void(Block*)> take);

  const std::atomic<bool>& paused_;
  std::atomic<std::size_t> bytes_{0};
  std::atomic<bool> busy_{false};
  std::atomic<bool> owned_{true};
  ThreadCache* next_ = nullptr;
  std::array<Block*, SizeClass(kLargestCached).index + 1> heads_ = {};
};

// All the caches of one pool. They are never destroyed, so the list needs no lock.
class CacheSet {
 public:
  // The calling thread's cache, made if need be. Null if caches are off.
  ThreadCache* ForThisThread(int slot) noexcept;

  std::size_t CachedBytes() const;
  bool HasSeveral() const {
    const ThreadCache* first = first_;
    return first != nullptr && first->next_ != nullptr;
  }

  // The pool makes one of these calls at a time.
  void Pause();
  // Between Pause and Resume.
  void Drain(FunctionRef<void(Block*)> take);
  // In a forked child, where the other caches' owners are gone.
  void ForgetOtherThreads(int slot);
  void Resume() { paused_.store(false, std::memory_order_release); }

 private:
  alignas(64) std::atomic<bool> paused_{false};
  std::atomic<ThreadCache*> first_{nullptr};
};

using CacheTable = std::array<ThreadCache*, kPoolSlots>;

// This thread's caches by slot, null until first used. The initial-exec model saves a call on
// every allocation, and one pointer fits the room that glibc keeps for libraries opened later.
extern constinit thread_local CacheTable* this_thread_caches
    __attribute__((tls_model("initial-exec")));

}  // namespace paddle_lite::memory
