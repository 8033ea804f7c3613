// What a WeightCache decides: what to fetch, when, and what goes to make room.
//
// Note [Weight states]: a weight is absent, on its way, or resident. The budget counts it from the
// decision to fetch it until the decision to evict it, and the Fetcher frees memory before it takes
// any. A weight is held from the start of a Get until that tensor's last view is gone. One that is
// resident and not held is idle, and only those are evicted. Every decision is made under one
// mutex, as a Get starts, a hold ends or a fetch is done.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/offload/weight_cache.h"
#include "framework/offload/weights/eviction_order.h"
#include "framework/offload/weights/fetcher.h"
#include "framework/offload/weights/use_history.h"
#include "framework/offload/weights/weight_list.h"

namespace paddle_lite::offload {

class Cache : public std::enable_shared_from_this<Cache> {
 public:
  // `kept` bytes of the budget are spent elsewhere.
  static std::shared_ptr<Cache> Make(WeightList weights, Place place,
                                     const WeightCacheOptions& options, std::size_t kept);
  ~Cache();

  Place place() const { return place_; }
  Tensor Get(std::string_view name);
  void Prefetch(const std::vector<std::string>& names);
  WeightCacheStats stats();

 private:
  enum class State { kAbsent, kOnItsWay, kResident };
  static constexpr std::size_t kNotUpcoming = SIZE_MAX;

  struct Entry {
    std::size_t bytes = 0;
    State state = State::kAbsent;
    Tensor tensor = {};
    std::size_t holds = 0;
    bool is_ahead = false;               // It was fetched ahead, and no Get has come since.
    bool had_no_room = false;            // In the pool, so it is left to its Get.
    std::exception_ptr error = nullptr;  // Of its last fetch, until a Get reports it.
    std::size_t rank = kNotUpcoming;     // Its first index in `upcoming_`.
    UseHistory::Time last_fetch = 0;
    bool is_pinned = false;  // The pinned budget counts it.
    Tensor pinned = {};      // Unless the Fetcher has it.
  };
  class Hold;
  using Lock = std::unique_lock<std::mutex>;

  Cache(WeightList weights, Place place, const WeightCacheOptions& options, std::size_t kept);

  bool IsLostToFork() const { return fork_depth_ != ForkDepth(); }
  Lock LockUnlessForked();
  void EndHold(WeightId id) noexcept;
  void OnDone(Fetch fetch) noexcept;

  // The rest need the mutex.

  void BeginHold(WeightId id);
  void NoteIfIdle(WeightId id) noexcept;
  [[noreturn]] void RefuseForRoom(WeightId id) const;
  void WaitUntilResident(WeightId id, Lock& lock);
  void UpdateUpcoming();
  void ReadAhead() noexcept;
  // Evicts what is needed after the first `spared` of `upcoming_`, until there is room. There is
  // enough of that.
  void MakeRoom(std::size_t bytes, std::size_t spared);
  void Evict(WeightId id);
  std::optional<Victim> FindVictim(std::optional<std::size_t> bytes, std::size_t spared) const;
  void StartFetch(WeightId id);
  bool MakePinnedRoom(WeightId id);
  std::size_t free_bytes() const { return budget_ - stats_.bytes; }

  const WeightList weights_;
  const Place place_;
  const std::size_t budget_;
  const std::size_t kept_;
  const int fork_depth_ = ForkDepth();
  std::size_t pinned_budget_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Entry> entries_;
  UseHistory history_;
  std::vector<WeightId> upcoming_;
  EvictionOrder idle_;
  EvictionOrder idle_pinned_;
  std::size_t held_bytes_ = 0;
  std::size_t waiting_for_room_ = 0;  // Threads.
  WeightCacheStats stats_;
  Fetcher fetcher_;
};

}  // namespace paddle_lite::offload
