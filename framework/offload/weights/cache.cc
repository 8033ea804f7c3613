#include "framework/offload/weights/cache.h"

#include <algorithm>
#include <utility>

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::offload {
namespace {

// What is read ahead on a guess takes the room of weights that could have stayed. So that stops at
// this part of the budget, or at what any disk or bus needs to stay busy.
constexpr std::size_t kAheadPartOfBudget = 8;
constexpr std::size_t kMostAhead = 512 * kMiB;

constexpr std::size_t kMostNamesInError = 8;

}  // namespace

// The tensors that one Get gives share it.
class Cache::Hold {
 public:
  Hold(std::weak_ptr<Cache> cache, WeightId id) : cache_(std::move(cache)), id_(id) {}
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold() {
    storage = nullptr;  // An evicted weight has no other reference than the cache's.
    const std::shared_ptr<Cache> cache = has_begun ? cache_.lock() : nullptr;
    if (cache != nullptr) cache->EndHold(id_);
  }

  bool has_begun = false;
  std::shared_ptr<Storage> storage;

 private:
  std::weak_ptr<Cache> cache_;
  WeightId id_;
};

std::shared_ptr<Cache> Cache::Make(WeightList weights, Place place,
                                   const WeightCacheOptions& options, std::size_t kept) {
  if (options.budget == 0) {
    Fail(ErrorCode::kInvalidArgument, "A WeightCache needs a budget, in bytes, and was given 0.");
  }
  if (kept > options.budget) {
    Fail(ErrorCode::kResourceExhausted, "A budget of ", FormatBytes(options.budget),
         " cannot hold the ", FormatBytes(kept), " that stay resident.");
  }
  // In a forked child its threads are gone, and may have left anything half done.
  return {new Cache(std::move(weights), place, options, kept), [](const Cache* cache) {
            if (!cache->IsLostToFork()) delete cache;
          }};
}

Cache::Cache(WeightList weights, Place place, const WeightCacheOptions& options, std::size_t kept)
    : weights_(std::move(weights)),
      place_(place),
      budget_(options.budget),
      kept_(kept),
      entries_(weights_.size()),
      history_(weights_.size()),
      idle_(weights_),
      idle_pinned_(weights_),
      stats_{.bytes = kept, .peak_bytes = kept},
      fetcher_(weights_, place, budget_ - kept, options.map,
               [this](Fetch&& fetch) { OnDone(std::move(fetch)); }) {
  std::size_t room = free_bytes();
  for (WeightId id = 0; id < entries_.size(); ++id) {
    const std::size_t bytes = entries_[id].bytes = weights_[id].bytes();
    // If all fit, none is ever uploaded twice.
    if (bytes > room && is_gpu_place(place)) pinned_budget_ = options.pinned_budget;
    room -= std::min(room, bytes);
  }
}

Cache::~Cache() {
  fetcher_.Stop();
  entries_.clear();  // So that the Fetcher can give their memory to the system.
}

Cache::Lock Cache::LockUnlessForked() {
  if (IsLostToFork()) {
    Fail(ErrorCode::kPreconditionNotMet,
         "The WeightCache was made before this process was forked, ",
         "and its threads stayed with the parent. Make it in the child.");
  }
  return Lock(mutex_);
}

WeightCacheStats Cache::stats() {
  const Lock lock = LockUnlessForked();
  return stats_;
}

Tensor Cache::Get(std::string_view name) {
  const WeightId id = weights_.Find(name);
  if (fetcher_.IsMapped(id)) {
    // Throws if the file was rewritten, which a resident weight's pages would show.
    weights_.checkpoint().files[weights_[id].AsStored()->file].Open();
  }
  const auto hold = std::make_shared<Hold>(weak_from_this(), id);
  Lock lock = LockUnlessForked();
  BeginHold(id);
  hold->has_begun = true;

  Entry& entry = entries_[id];
  entry.is_ahead = entry.had_no_room = false;
  ++stats_.gets;
  if (entry.state == State::kAbsent) ++stats_.misses;
  history_.NoteUse(id);
  UpdateUpcoming();
  WaitUntilResident(id, lock);

  const Tensor& tensor = entry.tensor;
  hold->storage = TensorAccess::ShareStorage(tensor);
  return TensorAccess::Make({hold, hold->storage.get()}, TensorAccess::OffsetOf(tensor),
                            tensor.dims(), tensor.strides(), tensor.dtype());
}

void Cache::Prefetch(const std::vector<std::string>& names) {
  std::vector<WeightId> ids;
  ids.reserve(names.size());
  for (const std::string& name : names) ids.push_back(weights_.Find(name));
  const Lock lock = LockUnlessForked();
  history_.NoteHint(ids);
  UpdateUpcoming();
  ReadAhead();
}

void Cache::BeginHold(WeightId id) {
  Entry& entry = entries_[id];
  if (entry.holds == 0) {
    if (entry.bytes > budget_ - kept_ - held_bytes_) RefuseForRoom(id);
    held_bytes_ += entry.bytes;
    idle_.Remove(id);
    idle_pinned_.Remove(id);
  }
  ++entry.holds;
}

void Cache::EndHold(WeightId id) noexcept {
  if (IsLostToFork()) return;
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[id];
  if (--entry.holds > 0) return;
  held_bytes_ -= entry.bytes;
  if (entry.state == State::kResident) {
    Storage& storage = *TensorAccess::StorageOf(entry.tensor);
    try {
      if (storage.written_anyway()) {
        Evict(id);
      } else if (!cuda::IsGone()) {
        storage.uses().MarkEnds();
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): open uses are as safe.
    }
  }
  NoteIfIdle(id);
  if (waiting_for_room_ > 0) changed_.notify_all();
  ReadAhead();
}

void Cache::NoteIfIdle(WeightId id) noexcept {
  const Entry& entry = entries_[id];
  if (entry.holds > 0) return;
  if (entry.state == State::kResident) idle_.Add(id, history_.interval(id), history_.last_use(id));
  if (entry.pinned.IsInitialized()) idle_pinned_.Add(id, history_.interval(id), entry.last_fetch);
}

void Cache::RefuseForRoom(WeightId id) const {
  std::vector<WeightId> held;
  for (WeightId other = 0; other < entries_.size(); ++other) {
    if (entries_[other].holds > 0) held.push_back(other);
  }
  std::ranges::stable_sort(held, std::greater(), [&](WeightId it) { return entries_[it].bytes; });
  const auto describe = [&](WeightId it) {
    return StrCat(Quote(weights_[it].name), " (", FormatBytes(entries_[it].bytes), ")");
  };
  std::string beside;
  if (!held.empty()) {
    beside = StrCat(" beside the ", FormatBytes(held_bytes_),
                    " still held: ", ListFirst(kMostNamesInError, held, describe));
  }
  const std::size_t least = kept_ + held_bytes_ + entries_[id].bytes;
  Fail(ErrorCode::kResourceExhausted, "A budget of ", FormatBytes(budget_),
       kept_ > 0 ? StrCat(", of which ", FormatBytes(kept_), " stay resident,") : "",
       " has no room for ", describe(id), beside,
       held.empty() ? ". Raise" : ". Drop those tensors and their views first, or raise",
       " the budget to at least ", least, " bytes (", FormatBytes(least), ").");
}

// The weight is held, so it fits once the others that are on their way have come and can go.
void Cache::WaitUntilResident(WeightId id, Lock& lock) {
  Entry& entry = entries_[id];
  if (entry.state == State::kOnItsWay) fetcher_.Hurry(id);
  while (true) {
    if (entry.error != nullptr) std::rethrow_exception(std::exchange(entry.error, nullptr));
    if (entry.state == State::kAbsent && entry.bytes > free_bytes() + idle_.bytes()) {
      ++waiting_for_room_;
      changed_.wait(lock);
      --waiting_for_room_;
      continue;
    }
    if (entry.state == State::kAbsent) {
      MakeRoom(entry.bytes, /*spared=*/0);
      StartFetch(id);
    }
    ReadAhead();
    if (entry.state == State::kResident) return;
    changed_.wait(lock, [&] { return entry.state != State::kOnItsWay; });
  }
}

void Cache::UpdateUpcoming() {
  for (const WeightId id : upcoming_) entries_[id].rank = kNotUpcoming;
  history_.ListUpcoming(upcoming_);
  for (std::size_t rank = upcoming_.size(); rank-- > 0;) entries_[upcoming_[rank]].rank = rank;
}

void Cache::ReadAhead() noexcept try {
  if (waiting_for_room_ > 0) return;
  const std::size_t most_ahead = std::min(budget_ / kAheadPartOfBudget, kMostAhead);
  std::size_t ahead = 0;
  std::size_t spared_bytes = 0;
  for (std::size_t rank = 0; rank < upcoming_.size(); ++rank) {
    const WeightId id = upcoming_[rank];
    Entry& entry = entries_[id];
    if (entry.rank != rank || entry.holds > 0) continue;
    if (entry.state == State::kAbsent) {
      if (entry.error != nullptr || entry.had_no_room) continue;
      const bool may_evict = ahead < most_ahead || history_.is_hinted(id);
      if (entry.bytes > free_bytes() + (may_evict ? idle_.bytes() - spared_bytes : 0)) return;
      MakeRoom(entry.bytes, rank);
      StartFetch(id);
      entry.is_ahead = true;
    }
    if (entry.is_ahead) ahead += entry.bytes;
    if (idle_.contains(id)) spared_bytes += entry.bytes;
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the Get will fetch it.
}

void Cache::MakeRoom(std::size_t bytes, std::size_t spared) {
  while (free_bytes() < bytes) {
    // One of the same size leaves a hole that fits, so no page has to move. That is worth missing
    // it up to twice as soon.
    const Victim furthest = FindVictim(std::nullopt, spared).value();
    const std::optional<Victim> alike = FindVictim(bytes, spared);
    const bool takes_alike =
        alike && 2 * alike->distance >= furthest.distance && !entries_[alike->id].is_ahead;
    Evict(takes_alike ? alike->id : furthest.id);
  }
}

void Cache::Evict(WeightId id) {
  Entry& entry = entries_[id];
  fetcher_.Discard(entry.tensor);
  idle_.Remove(id);
  entry.state = State::kAbsent;
  stats_.bytes -= entry.bytes;
}

std::optional<Victim> Cache::FindVictim(std::optional<std::size_t> bytes,
                                        std::size_t spared) const {
  const auto is_upcoming = [&](WeightId id) { return entries_[id].rank != kNotUpcoming; };
  if (const std::optional<Victim> victim = idle_.Furthest(history_.now(), bytes, is_upcoming)) {
    return Victim{victim->id, std::max(victim->distance, static_cast<double>(upcoming_.size()))};
  }
  for (std::size_t rank = upcoming_.size(); rank-- > spared;) {
    const WeightId id = upcoming_[rank];
    const Entry& entry = entries_[id];
    if (entry.rank == rank && idle_.contains(id) && bytes.value_or(entry.bytes) == entry.bytes) {
      return Victim{id, static_cast<double>(rank)};
    }
  }
  return std::nullopt;
}

void Cache::StartFetch(WeightId id) {
  Entry& entry = entries_[id];
  const bool fills_pinned = !entry.is_pinned && MakePinnedRoom(id);
  fetcher_.Start({id, entry.pinned, fills_pinned}, /*is_needed=*/entry.holds > 0);
  entry.state = State::kOnItsWay;
  entry.last_fetch = history_.now();
  stats_.bytes += entry.bytes;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.bytes);
  entry.pinned = Tensor();
  idle_pinned_.Remove(id);
  if (fills_pinned) {
    entry.is_pinned = true;
    stats_.pinned_bytes += entry.bytes;
  }
}

// In a loop any weights serve as well as any others, so the first to come stay. One gives way only
// to a weight that is fetched far more often, and that fits its memory, since pinning is slow.
bool Cache::MakePinnedRoom(WeightId id) {
  const std::size_t bytes = entries_[id].bytes;
  if (bytes <= pinned_budget_ - stats_.pinned_bytes) return bytes > 0;
  const std::optional<Victim> victim =
      idle_pinned_.Furthest(history_.now(), bytes, [](WeightId) { return false; });
  if (!victim || victim->distance <= 2 * history_.interval(id)) return false;
  fetcher_.Discard(entries_[victim->id].pinned);
  idle_pinned_.Remove(victim->id);
  entries_[victim->id].is_pinned = false;
  stats_.pinned_bytes -= bytes;
  return true;
}

void Cache::OnDone(Fetch fetch) noexcept {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[fetch.id];
  if (fetch.tensor.IsInitialized()) {
    entry.state = State::kResident;
    entry.tensor = std::move(fetch.tensor);
    stats_.fetched_bytes += entry.bytes;
    if (fetch.has_read) stats_.read_bytes += entry.bytes;
  } else {
    entry.state = State::kAbsent;
    entry.error = std::move(fetch.error);
    entry.had_no_room = entry.error == nullptr && entry.holds == 0;
    stats_.bytes -= entry.bytes;
  }
  entry.pinned = std::move(fetch.pinned);
  if (entry.is_pinned && !entry.pinned.IsInitialized()) {
    entry.is_pinned = false;
    stats_.pinned_bytes -= entry.bytes;
  }
  NoteIfIdle(fetch.id);
  if (entry.holds > 0 || waiting_for_room_ > 0) changed_.notify_all();
  ReadAhead();
}

}  // namespace paddle_lite::offload
