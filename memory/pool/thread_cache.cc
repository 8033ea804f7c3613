#include "memory/pool/thread_cache.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <span>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

// A refill takes at most this much, so that the rare sizes of many threads hold little.
constexpr std::size_t kMostRefillBytes = 64 * kKiB;
// Past this, freed blocks go back to be merged.
constexpr std::size_t kMostBatchBytes = 16 * kMiB;

constinit CacheTable no_caches = {};
constinit pthread_once_t set_up = PTHREAD_ONCE_INIT;
constinit pthread_key_t exit_key = 0;
constinit bool caches_work = false;

bool Membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// A key's destructor runs after the thread's thread_local objects, which may hold tensors.
void OnThreadExit(void* table) {
  this_thread_caches = &no_caches;
  this_thread_host_caches = {};
  for (ThreadCache* cache : *static_cast<CacheTable*>(table)) {
    if (cache != nullptr) cache->Disown();
  }
  delete static_cast<CacheTable*>(table);
}

// Where a sandbox forbids membarrier, every allocation takes the pool's lock.
bool CachesWork() {
  pthread_once(&set_up, [] {
    caches_work = Membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
                  pthread_key_create(&exit_key, OnThreadExit) == 0;
  });
  return caches_work;
}

}  // namespace

constinit thread_local CacheTable* this_thread_caches = &no_caches;

constinit thread_local std::array<ThreadCache*, 2> this_thread_host_caches = {};

ThreadCache::ThreadCache() {
  for (std::size_t size = 0; size < kLargestClass;) {
    const SizeClass next(size + 1);
    size = next.size;
    CachedBlock* bottom = blocks_[next.index].data();
    stacks_[next.index] = {bottom, bottom, bottom + 2 * kBatch, size};
  }
}

Block* ThreadCache::Unstack(std::size_t size_class, std::size_t count) {
  ClassStack& stack = stacks_[size_class];

  Block* list = nullptr;
  for (const CachedBlock& cached : std::span(stack.bottom, count)) {
    cached.block->link = std::exchange(list, cached.block);
  }
  stack.top = std::copy(stack.bottom + count, stack.top, stack.bottom);
  Count(-count * stack.size);
  return list;
}

Block* ThreadCache::TakeBatch(std::size_t size_class) {
  const bool full = Enter() && stacks_[size_class].top == stacks_[size_class].end;
  Block* batch = full ? Unstack(size_class, kBatch) : nullptr;
  Leave();
  return batch;
}

bool ThreadCache::Refill(std::size_t size_class, Block* blocks, std::size_t count) {
  ClassStack& stack = stacks_[size_class];
  const bool takes = Enter() && stack.top == stack.bottom;
  if (takes) {
    for (std::size_t i = count; i > 0; --i, blocks = blocks->link) {
      stack.bottom[i - 1] = {blocks, blocks->ptr};
    }
    stack.top += count;
    Count(count * stack.size);
  }
  Leave();
  return takes;
}

std::size_t ThreadCache::NextRefill(std::size_t size_class) {
  std::size_t count = 0;
  if (Enter()) {
    count = refills_[size_class];
    refills_[size_class] = static_cast<std::uint8_t>(
        std::min({2 * count + 1, kBatch / 2, kMostRefillBytes / stacks_[size_class].size}));
  }
  Leave();
  return count;
}

void ThreadCache::NoteLargeRequest(std::size_t size, TakeBack take) {
  if (!Enter()) return Leave();
  if (LargeList* list = FindLarge(size)) {
    list->repeats = any_large_repeats_ = true;
  } else {
    const std::size_t index = oldest_large_++ % kLargeSizes;
    EmptyLarge(index, take);
    large_[index].repeats = false;
    large_sizes_[index] = size;
  }
  Leave();
}

bool ThreadCache::FlushLarge(bool forget, TakeBack take) {
  const bool entered = Enter();
  const bool had_blocks = entered && large_count_ > 0;
  if (had_blocks || (entered && forget && any_large_repeats_)) {
    for (std::size_t index = 0; index < kLargeSizes; ++index) {
      EmptyLarge(index, take);
      if (forget) large_[index].repeats = false;
    }
    any_large_repeats_ = !forget;
  }
  Leave();
  return had_blocks;
}

void ThreadCache::Flush(TakeBack take) {
  if (Enter()) Empty(take);
  Leave();
}

void ThreadCache::EmptyLarge(std::size_t index, TakeBack take) {
  LargeList& list = large_[index];
  if (list.head == nullptr) return;
  Count(-large_sizes_[index] * list.count);
  large_count_ -= std::exchange(list.count, 0);
  take(std::exchange(list.head, nullptr));
}

void ThreadCache::Empty(TakeBack take) {
  for (std::size_t index = 0; index < kLargeSizes; ++index) EmptyLarge(index, take);
  for (std::size_t size_class = 0; bytes() > 0; ++size_class) {
    take(Unstack(size_class, stacks_[size_class].top - stacks_[size_class].bottom));
  }
  refills_ = {};
}

ThreadCache* CacheSet::Adopt(int slot) noexcept {
  if (!CachesWork()) return nullptr;
  if (this_thread_caches == &no_caches) {
    auto* table = new (std::nothrow) CacheTable{};
    if (table == nullptr) return nullptr;
    pthread_setspecific(exit_key, table);
    this_thread_caches = table;
  }
  ThreadCache*& mine = (*this_thread_caches)[slot];
  for (ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) {
    if (cache->owned_.exchange(true, std::memory_order_acquire)) continue;
    mine = cache;
    return mine;
  }
  mine = new (std::nothrow) ThreadCache;
  if (mine != nullptr) {
    const std::lock_guard lock(adding_);
    mine->paused_ = paused_.load();
    mine->next_ = first_;
    first_ = mine;
  }
  return mine;
}

std::size_t CacheSet::CachedBytes() const {
  std::size_t bytes = batch_bytes_;
  for (const Block* block = freed_.top(); block != nullptr; block = block->link)
    bytes += block->size;
  for (const ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) {
    bytes += cache->bytes();
  }
  return bytes;
}

bool CacheSet::PutBatch(std::size_t size_class, Block* batch) {
  if (batch_bytes_ >= kMostBatchBytes) return false;
  batch_bytes_ += kBatch * batch->size;
  batch->left = std::exchange(batches_[size_class], batch);
  return true;
}

Block* CacheSet::TakeBatch(std::size_t size_class) {
  Block* batch = batches_[size_class];
  if (batch == nullptr) return nullptr;
  batches_[size_class] = batch->left;
  batch_bytes_ -= kBatch * batch->size;
  return batch;
}

void CacheSet::FlushBatches(TakeBack take) {
  take(TakeFreed());
  for (std::size_t size_class = 0; batch_bytes_ > 0; ++size_class) {
    while (Block* batch = TakeBatch(size_class)) take(batch);
  }
}

void CacheSet::SetPaused(bool paused) {
  const std::lock_guard lock(adding_);
  paused_ = paused;
  for (ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) cache->paused_ = paused;
}

void CacheSet::Pause() {
  if (paused_) return;
  SetPaused(true);
  if (first_ == nullptr) return;
  if (!Membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    // A sandbox came down after set-up. Stores leave a core's buffer in far less time than this.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  for (const ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) {
    for (Backoff backoff; cache->busy_.load(std::memory_order_acquire);) backoff.Pause();
  }
}

void CacheSet::ForgetOtherThreads(int slot) {
  adding_.unlock();  // The thread that held it, if any, had linked its cache or not.
  for (ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) {
    cache->busy_ = false;  // Its owner may have been finding out that the caches are paused.
    if (cache != (*this_thread_caches)[slot]) cache->Disown();
  }
}

void CacheSet::Drain(TakeBack take) {
  FlushBatches(take);
  for (ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) cache->Empty(take);
}

}  // namespace paddle_lite::memory
