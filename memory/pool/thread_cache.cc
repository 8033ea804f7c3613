#include "memory/pool/thread_cache.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <new>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

constinit CacheTable no_caches = {};
constinit pthread_once_t set_up = PTHREAD_ONCE_INIT;
constinit pthread_key_t exit_key = 0;
constinit bool caches_work = false;

bool Membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// A key's destructor runs after the thread's thread_local objects, which may hold tensors.
void OnThreadExit(void* table) {
  this_thread_caches = &no_caches;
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

void ThreadCache::Flush(FunctionRef<void(Block*)> take) {
  if (Enter()) Empty(take);
  Leave();
}

void ThreadCache::HandOver(ThreadCache& successor, FunctionRef<void(Block*)> take) {
  if (Enter()) {
    successor.Empty(take);
    heads_.swap(successor.heads_);
    successor.bytes_.store(bytes(), std::memory_order_relaxed);
    bytes_.store(0, std::memory_order_relaxed);
  }
  Leave();
}

void ThreadCache::Empty(FunctionRef<void(Block*)> take) {
  for (Block*& head : heads_) {
    if (head != nullptr) take(std::exchange(head, nullptr));
  }
  bytes_.store(0, std::memory_order_relaxed);
}

ThreadCache* CacheSet::ForThisThread(int slot) noexcept {
  if (ThreadCache* cache = (*this_thread_caches)[slot]) return cache;
  if (paused_ || !CachesWork()) return nullptr;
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
  mine = new (std::nothrow) ThreadCache(paused_);
  if (mine != nullptr) {
    mine->next_ = first_;
    while (!first_.compare_exchange_weak(mine->next_, mine)) {
    }
  }
  return mine;
}

std::size_t CacheSet::CachedBytes() const {
  std::size_t bytes = 0;
  for (const ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) {
    bytes += cache->bytes();
  }
  return bytes;
}

void CacheSet::Pause() {
  if (paused_.exchange(true) || first_ == nullptr) return;
  if (!Membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    // A sandbox came down after set-up. Stores leave a core's buffer in far less time than this.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  for (const ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) {
    for (Backoff backoff; cache->busy_.load(std::memory_order_acquire);) backoff.Pause();
  }
}

void CacheSet::ForgetOtherThreads(int slot) {
  for (ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) {
    cache->busy_ = false;  // Its owner may have been finding out that the caches are paused.
    if (cache != (*this_thread_caches)[slot]) cache->Disown();
  }
}

void CacheSet::Drain(FunctionRef<void(Block*)> take) {
  for (ThreadCache* cache = first_; cache != nullptr; cache = cache->next_) cache->Empty(take);
}

}  // namespace paddle_lite::memory
