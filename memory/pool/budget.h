#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "memory/pool/limit.h"
#include "memory/pool/observer.h"
#include "memory/pool/request.h"
#include "memory/pool/thread_cache.h"
#include "memory/pools.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Gives back idle memory, and says whether there was any.
using MakeRoom = std::optional<FunctionRef<bool(std::size_t bytes)>>;

// What the arenas of one place share: the limit, the stats, the locks, and what to do when memory
// runs out.
//
// Note [Pool locks]: `lock` guards the bookkeeping and is never held across a call to CUDA or for
// pages. `slow_mutex`, taken first, lets one thread at a time grow, shrink or poll. Neither is held
// while waiting for a stream or calling the application's out-of-memory callback.
//
// Note [Peak error]: a block leaves a cache unseen, so the peak can miss what the caches hold.
// Rather than bound that, the pool bounds live and cached blocks together, to the known peak plus
// the error. Below its peak a job can then cache whatever it frees.
class Budget {
 public:
  Budget(Place place, Limit limit, const CacheSet& caches, PoolObserver& observer);

  Place place() const { return place_; }
  PoolObserver& observer() const { return observer_; }

  // These need `lock`.

  // Counts blocks that become live or cached.
  void HandOut(std::size_t bytes) {
    handed_out_ += bytes;
    // Summing the caches reads other threads' memory, so do it only at a new high.
    if (handed_out_ > sampled_at_ || CachesHoldTooMuch()) [[unlikely]] {
      SamplePeak();
    }
  }
  void TakeBack(std::size_t bytes) { handed_out_ -= bytes; }
  std::size_t handed_out() const { return handed_out_; }
  // See Note [Peak error].
  bool CachesHoldTooMuch() const { return handed_out_ > stats_.peak_allocated + peak_error_; }
  std::size_t RoomInCaches() const {
    return CachesHoldTooMuch() ? 0 : stats_.peak_allocated + peak_error_ - handed_out_;
  }
  void NoteCachesDrained() { sampled_at_ = handed_out_; }
  // The most that has been handed out since ForgetNeed.
  std::size_t need() const { return need_; }
  void ForgetNeed() { need_ = sampled_at_ = handed_out_; }
  Stats GetStats();
  void ResetPeaks();

  // These need `slow_mutex`.

  std::size_t limit() const { return stats_.limit; }
  const std::string& limit_origin() const { return limit_origin_; }
  std::size_t reserved() const { return stats_.reserved; }
  std::size_t system_allocations() const { return stats_.system_allocations; }
  std::size_t Allocated();

  // Has `take` get `wanted` bytes from the system, or failing that `least`, within the limit. With
  // no `make_room` it asks only for the first, once.
  bool Obtain(Request& request, RefusedBy source, std::size_t least, std::size_t wanted,
              const MakeRoom& make_room, FunctionRef<bool(std::size_t bytes)> take);
  // Call the first after getting memory, and the second before the addresses can be another's.
  void NoteReserved(Region region, bool in_range) noexcept;
  void NoteReturned(Region region) noexcept;

  // These need neither lock, and call their arguments with `slow_mutex` held.

  // What an error needs to know of the pool.
  struct Shortage {
    std::size_t largest_free_block = 0;
    std::size_t system_bytes = 0;  // The least that the system would give for the request.
    std::size_t kept_for_graphs = 0;
    std::string refusal = {};
  };
  struct Remedies {
    FunctionRef<bool()> attempt;  // All that can be done without waiting.
    FunctionRef<bool()> has_new_frees;
    FunctionRef<std::vector<StreamPoint>()> outstanding;  // What frees wait for.
    FunctionRef<Shortage()> describe;
  };
  // Attempts, waits for frees and asks the application's callback until an attempt succeeds. Throws
  // kResourceExhausted if none does, or for kTry returns false.
  bool Satisfy(Request& request, const Remedies& remedies);
  // `shrink` gives back that many bytes if it can. Throws, changing nothing, if too much stays.
  void SetLimit(Limit limit, FunctionRef<void(std::size_t bytes)> shrink,
                FunctionRef<std::vector<StreamPoint>()> outstanding);
  void SetOutOfMemoryCallback(OutOfMemoryCallback callback);

  std::mutex slow_mutex;
  alignas(64) SpinLock lock;

 private:
  void SamplePeak();
  bool AttemptOrWait(Request& request, const Remedies& remedies);
  std::string ExplainFailure(const Request& request, const Shortage& shortage);

  std::size_t handed_out_ = 0;  // Live and cached blocks.
  std::size_t sampled_at_ = 0;  // Never above `need_`.
  std::size_t peak_error_;
  Stats stats_;  // Its `reserved` and `limit` change under both locks.
  std::size_t need_ = 0;

  const Place place_;
  const CacheSet& caches_;
  PoolObserver& observer_;
  std::string limit_origin_;
  std::shared_ptr<const OutOfMemoryCallback> callback_;
};

}  // namespace paddle_lite::memory
