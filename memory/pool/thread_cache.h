// Free blocks that a thread can have again with no lock.
//
// Note [Pausing caches]: a cache's owner uses no atomic instruction, yet a pool that is short of
// memory must be able to empty every cache. The owner sets `busy` and then reads `paused`; the pool
// sets `paused`, has the kernel run a memory barrier on every thread (membarrier), and then waits
// for `busy` to clear. One of the two always sees the other. `busy` is the lowest bit of the count
// of cached bytes, so that one store both counts a block and clears it. Only the owner writes that
// word, which it does even while paused.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "memory/pool/block.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// A pool's index: the CPU, pinned memory, then each device.
inline constexpr int kPoolSlots = 2 + cuda::kMaxDevices;
constexpr int SlotOf(Place place) {
  return is_gpu_place(place) ? 2 + place.device() : is_cpu_place(place) ? 0 : 1;
}

inline constexpr std::size_t kHostAlignment = 64;
// Larger blocks are rounded no further than their alignment.
inline constexpr std::size_t kLargestClass = 256 * kKiB;

// Multiples of 64 bytes up to 2 KiB, and then sixteen sizes to each doubling.
struct SizeClass {
  // `bytes` is from 1 to kLargestClass.
  explicit constexpr SizeClass(std::size_t bytes) {
    const std::size_t last = bytes - 1;
    if (last < 2048) {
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
inline constexpr std::size_t kSizeClasses = SizeClass(kLargestClass).index + 1;

// SizeClass(bytes).index with no branch, by (bytes - 1) / 64.
inline constexpr auto kClassOfLine = [] {
  std::array<std::uint8_t, kLargestClass / 64> table = {};
  for (std::size_t i = 0; i < table.size(); ++i) {
    table[i] = static_cast<std::uint8_t>(SizeClass(64 * i + 1).index);
  }
  return table;
}();

// This many blocks of one class pass between threads together. A thread keeps up to twice as many.
inline constexpr std::size_t kBatch = 64;

// A block and its address, so that handing it out does not read its record.
struct CachedBlock {
  Block* block;
  std::byte* ptr;
};

// Gets linked lists of blocks that leave the caches.
using TakeBack = FunctionRef<void(Block* list)>;

// One thread's cache for one pool. While the caches are paused it gives and takes nothing. Only its
// owner makes these calls.
class alignas(64) ThreadCache {
 public:
  ThreadCache();

  // Null if the class has none.
  CachedBlock Pop(std::size_t size_class) {
    ClassStack& stack = stacks_[size_class];
    CachedBlock top = {};
    std::size_t count = LoadCount();
    if (Enter(count) && stack.top != stack.bottom) [[likely]] {
      top = *--stack.top;
      count -= stack.size;
      if (top.block == nullptr) __builtin_unreachable();
    }
    Leave(count);
    return top;
  }

  // False if the class is full.
  bool Push(CachedBlock block, std::size_t size_class) {
    ClassStack& stack = stacks_[size_class];
    const std::size_t count = LoadCount();
    if (Enter(count) && stack.top != stack.end) [[likely]] {
      *stack.top++ = block;
      Leave(count + stack.size);
      return true;
    }
    Leave(count);
    return false;
  }

  // Moves out the older half of a full class. False if it moves none.
  bool TakeBatch(std::size_t size_class, std::span<CachedBlock, kBatch> batch);
  // Gives an empty class up to a batch, of which the last comes out first. False if it takes none.
  bool Refill(std::size_t size_class, std::span<const CachedBlock> blocks);
  // How many blocks an empty class should get: none at first, and more each time that it asks.
  std::size_t NextRefill(std::size_t size_class);

  // Large blocks are kept by exact size, and only while the thread goes round a few sizes. Holding
  // more of them back would keep the holes around them from merging.
  Block* PopLarge(std::size_t size) {
    std::size_t count = LoadCount();
    LargeList* list = Enter(count) ? FindLarge(size) : nullptr;
    Block* block = list == nullptr ? nullptr : list->head;
    if (block != nullptr) {
      list->head = block->link;
      --list->count;
      --large_count_;
      count -= size;
    }
    Leave(count);
    return block;
  }
  bool PushLarge(Block* block) {
    std::size_t count = LoadCount();
    LargeList* list = Enter(count) ? FindLarge(block->size) : nullptr;
    const bool fits = list != nullptr && list->repeats && list->count < kMostOfALargeSize;
    if (fits) {
      block->link = std::exchange(list->head, block);
      ++list->count;
      ++large_count_;
      count += block->size;
    }
    Leave(count);
    return fits;
  }
  // After PopLarge has failed. A size that is asked for twice is kept from then on.
  void NoteLargeRequest(std::size_t size, TakeBack take);
  // With `forget`, each size has to be asked for again before it is kept. False if there were no
  // blocks.
  bool FlushLarge(bool forget, TakeBack take);

  // Needs the pool's spin lock.
  void Flush(TakeBack take);
  // Lets a later thread have the cache, with what is in it.
  void Disown() { owned_.store(false, std::memory_order_release); }

  // For any thread that has the pool's spin lock.
  std::size_t bytes() const { return (LoadCount() & ~kBusy) - emptied_bytes_; }

 private:
  friend class CacheSet;

  struct ClassStack {
    CachedBlock* top = nullptr;
    CachedBlock* bottom = nullptr;
    CachedBlock* end = nullptr;
    std::size_t size = 0;
  };
  struct LargeList {
    Block* head = nullptr;
    int count = 0;
    bool repeats = false;
  };
  static constexpr std::size_t kLargeSizes = 8;
  static constexpr int kMostOfALargeSize = 4;

  static constexpr std::size_t kBusy = 1;  // No block's size has this bit.

  std::size_t LoadCount() const { return count_.load(std::memory_order_relaxed); }
  bool Enter(std::size_t count) {
    count_.store(count | kBusy, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return __builtin_expect(!paused_.load(std::memory_order_acquire), true);
  }
  void Leave(std::size_t count) { count_.store(count, std::memory_order_release); }
  // The same in more steps, for the slower paths.
  bool Enter() { return Enter(LoadCount()); }
  void Count(std::size_t change) { count_.store(LoadCount() + change, std::memory_order_relaxed); }
  void Leave() { Leave(LoadCount() & ~kBusy); }
  bool IsBusy() const { return (count_.load(std::memory_order_acquire) & kBusy) != 0; }
  LargeList* FindLarge(std::size_t size) {
    for (std::size_t i = 0; i < kLargeSizes; ++i) {
      if (large_sizes_[i] == size) return &large_[i];
    }
    return nullptr;
  }

  void EmptyLarge(std::size_t index, TakeBack take);
  void Empty(TakeBack take);

  // The cached bytes plus `emptied_bytes_`, and kBusy. See Note [Pausing caches].
  std::atomic<std::size_t> count_{0};
  std::size_t emptied_bytes_ = 0;  // What Empty has ever taken out. Under the pool's spin lock.
  std::atomic<bool> paused_{true};
  std::atomic<bool> owned_{true};
  bool any_large_repeats_ = false;
  int large_count_ = 0;
  std::size_t oldest_large_ = 0;
  ThreadCache* next_ = nullptr;
  alignas(64) std::array<ClassStack, kSizeClasses> stacks_;
  std::array<std::size_t, kLargeSizes> large_sizes_ = {};
  std::array<LargeList, kLargeSizes> large_;
  std::array<std::uint8_t, kSizeClasses> refills_ = {};
  // Left unset, so that only the classes in use take pages. The spare entries keep their rows out
  // of each other's cache sets.
  std::array<std::array<CachedBlock, 2 * kBatch + 4>, kSizeClasses> blocks_;
};

// All the caches of one pool, and the batches on their way between them. The caches are never
// destroyed, so walking their list needs no lock.
class CacheSet {
 public:
  CacheSet();

  // The calling thread's cache, made if need be. Null if caches are off or paused.
  ThreadCache* ForThisThread(int slot) noexcept;

  // Leaves large blocks for the next allocation to merge. Where one thread allocates and another
  // frees, the pool's lock and records then stay on one core.
  void FreeLater(Block* list) noexcept {
    while (list != nullptr) freed_.Push(std::exchange(list, list->link));
  }

  // These need the pool's spin lock.
  Block* TakeFreed() { return freed_.top() == nullptr ? nullptr : freed_.TakeAll(); }
  std::size_t CachedBytes() const;
  // Makes room in a full class of the thread's cache. False if there were enough batches already,
  // so that `take` got this one.
  bool PassOnBatch(ThreadCache& cache, std::size_t size_class, TakeBack take);
  // False if there is none for that class, or the cache does not take it.
  bool RefillWithBatch(ThreadCache& cache, std::size_t size_class);
  void FlushBatches(TakeBack take);
  // Between Pause and Resume.
  void Drain(TakeBack take);

  // The pool makes one of these calls at a time.
  void Pause();
  // In a forked child, where the other caches' owners are gone.
  void ForgetOtherThreads(int slot);
  void Resume() { SetPaused(false); }

 private:
  // Blocks pass by their addresses, so that neither thread reads the other's records.
  struct Batch {
    Batch* next;
    std::size_t bytes;
    std::array<CachedBlock, kBatch> blocks;
  };

  void Retire(std::size_t size_class);
  ThreadCache* Adopt(int slot) noexcept;
  void SetPaused(bool paused);

  SpinLock adding_;  // A new cache starts paused or not, as the others are.
  alignas(64) std::atomic<bool> paused_{false};
  std::atomic<ThreadCache*> first_{nullptr};
  alignas(64) AtomicStack<Block, &Block::link> freed_;
  alignas(64) std::size_t batch_bytes_ = 0;
  std::array<Batch*, kSizeClasses> batches_ = {};
  Batch* spare_batches_ = nullptr;
  std::size_t batches_made_ = 0;
  std::array<Batch, 256> batch_storage_;  // Left unset, so that only what is used takes pages.
};

using CacheTable = std::array<ThreadCache*, kPoolSlots>;

// This thread's caches by slot, null until first used. The initial-exec model saves a call on
// every allocation, and a pointer fits the room that glibc keeps for libraries opened later.
extern constinit thread_local CacheTable* this_thread_caches
    __attribute__((tls_model("initial-exec")));

// The first two of those again, for the shortest paths. Either may be null at any time, and both
// are while the thread has chosen an arena.
extern constinit thread_local std::array<ThreadCache*, 2> this_thread_host_caches
    __attribute__((tls_model("initial-exec")));

inline ThreadCache* CacheSet::ForThisThread(int slot) noexcept {
  if (paused_.load(std::memory_order_relaxed)) return nullptr;
  ThreadCache* cache = (*this_thread_caches)[slot];
  return cache != nullptr ? cache : Adopt(slot);
}

}  // namespace paddle_lite::memory
