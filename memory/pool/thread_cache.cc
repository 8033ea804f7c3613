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

Block* Link(std::span<const CachedBlock> blocks) {
  Block* list = nullptr;
  for (const CachedBlock& cached : blocks) cached.block->link = std::exchange(list, cached.block);
  return list;
}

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

bool ThreadCache::TakeBatch(std::size_t size_class, std::span<CachedBlock, kBatch> batch) {
  ClassStack& stack = stacks_[size_class];
  const bool full = Enter() && stack.top == stack.end;
  if (full) {
    std::copy_n(stack.bottom, kBatch, batch.begin());
    stack.top = std::copy(stack.bottom + kBatch, stack.top, stack.bottom);
    Count(-kBatch * stack.size);
  }
  Leave();
  return full;
}

bool ThreadCache::Refill(std::size_t size_class, std::span<const CachedBlock> blocks) {
  ClassStack& stack = stacks_[size_class];
  const bool takes = Enter() && stack.top == stack.bottom;
  if (takes) {
    stack.top = std::copy(blocks.begin(), blocks.end(), stack.bottom);
    Count(blocks.size() * stack.size);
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
  for (LargeList& list : large_) {
    list.count = 0;
    if (list.head != nullptr) take(std::exchange(list.head, nullptr));
  }
  large_count_ = 0;
  for (ClassStack& stack : stacks_) {
    if (stack.top != stack.bottom)
      take(Link({stack.bottom, std::exchange(stack.top, stack.bottom)}));
  }
  emptied_bytes_ += bytes();
  refills_ = {};
}

CacheSet::CacheSet() = default;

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

bool CacheSet::PassOnBatch(ThreadCache& cache, std::size_t size_class, TakeBack take) {
  if (spare_batches_ == nullptr && batches_made_ < batch_storage_.size()) {
    spare_batches_ = &batch_storage_[batches_made_++];
    spare_batches_->next = nullptr;
  }
  Batch* batch = spare_batches_;
  if (batch == nullptr || batch_bytes_ >= kMostBatchBytes) {
    std::array<CachedBlock, kBatch> blocks = {};
    if (cache.TakeBatch(size_class, blocks)) take(Link(blocks));
    return false;
  }
  if (!cache.TakeBatch(size_class, batch->blocks)) return true;
  spare_batches_ = std::exchange(batch->next, batches_[size_class]);
  batches_[size_class] = batch;
  batch->bytes = kBatch * cache.stacks_[size_class].size;
  batch_bytes_ += batch->bytes;
  return true;
}

bool CacheSet::RefillWithBatch(ThreadCache& cache, std::size_t size_class) {
  const Batch* batch = batches_[size_class];
  if (batch == nullptr || !cache.Refill(size_class, batch->blocks)) return false;
  Retire(size_class);
  return true;
}

// Forgets the first batch of the class.
void CacheSet::Retire(std::size_t size_class) {
  Batch* batch = batches_[size_class];
  batch_bytes_ -= batch->bytes;
  batches_[size_class] = std::exchange(batch->next, spare_batches_);
  spare_batches_ = batch;
}

void CacheSet::FlushBatches(TakeBack take) {
  take(TakeFreed());
  for (std::size_t size_class = 0; batch_bytes_ > 0; ++size_class) {
    for (; batches_[size_class] != nullptr; Retire(size_class))
      take(Link(batches_[size_class]->blocks));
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
  const ThreadCache* first = first_;
  if (first == nullptr) return;
  if (first->next_ == nullptr && std::ranges::count(*this_thread_caches, first) > 0) return;
  if (!Membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    // A sandbox came down after set-up. Stores leave a core's buffer in far less time than this.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  for (const ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) {
    for (Backoff backoff; cache->IsBusy();) backoff.Pause();
  }
}

void CacheSet::ForgetOtherThreads(int slot) {
  adding_.unlock();  // The thread that held it, if any, had linked its cache or not.
  for (ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) {
    cache->Leave();  // Its owner may have been finding out that the caches are paused.
    if (cache != (*this_thread_caches)[slot]) cache->Disown();
  }
}

void CacheSet::Drain(TakeBack take) {
  FlushBatches(take);
  for (ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) cache->Empty(take);
}

}  // namespace paddle_lite::memory
