// The slow half of Pool: taking memory from the system, giving it back, and running out of it.
#include <algorithm>
#include <new>
#include <utility>

#include "memory/pool/poison.h"
#include "memory/pool/pool.h"
#include "memory/recording/recorder.h"
#include "platform/internal.h"

namespace paddle_lite::memory {
namespace {

constexpr int kMostFruitlessCalls = 64;

// Sizes that keep creeping up leave a trail of chunks that are too small to be used again. So idle
// chunks go back once the pool holds this many times its peak, plus a margin that spares small
// pools the system calls.
constexpr std::size_t kAmpleFactor = 2;
constexpr std::size_t kAmpleMargin = 64 * kMiB;

// Shared chunks stay a small part of the limit, so that one live block cannot pin much of it.
constexpr std::size_t kSharedChunksInLimit = 16;

// Dropped symmetric memory may still take up a device. Returns whether any was freed.
bool FreePostponed(Place place) { return is_gpu_place(place) && PostponedCudaFree::RunAll(); }

// The pools whose callbacks this thread is inside.
class InsideCallback {
 public:
  explicit InsideCallback(const Pool* pool) : pool_(pool), outer_(std::exchange(innermost, this)) {}
  ~InsideCallback() { innermost = outer_; }

  static bool Of(const Pool* pool) {
    const InsideCallback* call = innermost;
    while (call != nullptr && call->pool_ != pool) call = call->outer_;
    return call != nullptr;
  }

 private:
  static inline constinit thread_local const InsideCallback* innermost = nullptr;
  const Pool* pool_;
  const InsideCallback* outer_;
};

// Waits for pending frees, but not for ever while other threads keep adding to them.
class BoundedWait {
 public:
  // Waits for one more. False, with the lock still held, if there is nothing to wait for.
  bool Wait(std::unique_lock<std::mutex>& lock,
            FunctionRef<std::vector<StreamPoint>()> outstanding) {
    std::erase_if(points_, [](const StreamPoint& point) { return point.KnownDone(); });
    if (points_.empty() && rounds_++ < kMostRounds) points_ = outstanding();
    if (points_.empty()) return false;
    lock.unlock();
    WaitForAny(points_);
    lock.lock();
    return true;
  }
  // Whether to try again for a reason other than a wait.
  bool Retry() { return rounds_++ < kMostRounds; }

 private:
  static constexpr int kMostRounds = 16;
  std::vector<StreamPoint> points_;
  int rounds_ = 0;
};

}  // namespace

Block* Pool::AllocateSlowly(Request request) {
  if (lost_to_fork_) {
    Fail(ErrorCode::kUnavailable, "There is no ", place_, " memory: ", cuda::WhyNoDevices(), ".");
  }
  for (int calls_left = InsideCallback::Of(this) ? 0 : kMostFruitlessCalls;;) {
    Block* block = AllocateOrWait(request);
    if (block != nullptr || request.effort == AllocEffort::kTry) return block;
    std::unique_lock lock(slow_mutex_);
    const std::shared_ptr<const OutOfMemoryCallback> callback = callback_;
    if (callback == nullptr || calls_left == 0) {
      const std::string message = ExplainFailure(request);
      Log(LogLevel::kDebug, message);
      throw Error(ErrorCode::kResourceExhausted, message);
    }
    lock.unlock();
    const InsideCallback inside(this);
    const Stats before = GetStats();
    const bool again = (*callback)({place_, request.bytes, request.refused_by_system});
    const Stats after = GetStats();
    const bool made_room = after.allocated < before.allocated || after.limit > before.limit;
    calls_left = !again ? 0 : made_room ? kMostFruitlessCalls : calls_left - 1;
  }
}

Block* Pool::AllocateOrWait(Request& request) {
  BoundedWait bounded_wait;
  std::unique_lock lock(slow_mutex_);
  request.refused_by_system = false;
  while (request.size <= stats_.limit) {
    if (Block* block = AllocateWithoutWaiting(request)) return block;
    // No stream can make room that live blocks take.
    if (request.effort == AllocEffort::kTry || GetStats().allocated + request.size > stats_.limit)
      break;
    if (pending_.HasNew() && bounded_wait.Retry()) continue;
    if (!bounded_wait.Wait(lock, [&] { return Outstanding(); })) break;
  }
  return nullptr;
}

Block* Pool::AllocateWithoutWaiting(Request& request) {
  if (Block* block = TakeReclaimed(request)) return block;
  if (Block* block = Grow(request, /*make_room=*/false)) return block;
  DrainCaches();
  if (Block* block = TakeReclaimed(request)) return block;
  if (Block* block = Grow(request, /*make_room=*/true)) return block;
  return TakeFree(request, /*anywhere=*/true);
}

Block* Pool::TakeReclaimed(const Request& request) {
  Reclaim();
  Block* block = TakeFree(request);
  if (block != nullptr || request.stream == nullptr) return block;
  std::unique_lock lock(lock_);
  const bool joined = buddy_.Coalesce(request.size, request.stream);
  lock.unlock();
  return joined ? TakeFree(request) : nullptr;
}

Block* Pool::Grow(Request& request, bool make_room) {
  SystemAllocator& system = SystemFor(request);
  for (bool settle_for_least = false;;) {
    const ChunkSize size = ChunkSizeFor(request);
    if (size.mix_sizes) {
      const std::lock_guard lock(lock_);
      buddy_.MixSizes();
    }
    if (size.surplus > 0) ReleaseIdle(size.surplus);
    const std::size_t bytes = settle_for_least ? size.least : size.wanted;
    const std::size_t room = stats_.limit - stats_.reserved;
    auto direct = request.direct ? std::make_unique<DirectBlock>() : nullptr;
    std::byte* start = nullptr;
    if (bytes <= room) {
      start = buddy_.IsSmall(request.size) ? system.AllocateApart(bytes) : system.Allocate(bytes);
    }
    if (start == nullptr) {
      request.refused_by_system = bytes <= room;
      if (!make_room) return nullptr;
      // cudaFree may wait for the device.
      const bool may_release = request.effort == AllocEffort::kInsist;
      if (may_release && request.refused_by_system && FreePostponed(place_)) continue;
      if (may_release && ReleaseIdle(bytes <= room ? bytes : bytes - room) > 0) continue;
      if (bytes == size.least) return nullptr;
      settle_for_least = true;
      continue;
    }
    if (poisons_) Poison({start, bytes});
    if (recorded_) {
      recorder::Reserved(place_, {start, bytes},
                         system.one_range() && !buddy_.IsSmall(request.size));
    }
    TryLog(LogLevel::kDebug, [&] {
      return StrCat(place_, ": reserved ", FormatBytes(bytes), " more, now ",
                    FormatBytes(stats_.reserved + bytes), " of ", FormatBytes(stats_.limit));
    });
    std::unique_lock lock(lock_);
    stats_.reserved += bytes;
    stats_.peak_reserved = std::max(stats_.peak_reserved, stats_.reserved);
    ++stats_.system_allocations;
    Block* block = nullptr;
    if (direct != nullptr) {
      direct->source = *request.direct;
      block = direct.release();
      block->ptr = start;
      block->size = bytes;
      block->direct = true;
      block->next = std::exchange(direct_blocks_, block);
      if (block->next != nullptr) block->next->prev = block;
    } else {
      try {
        buddy_.AddChunk({start, bytes}, request.size);
      } catch (const std::bad_alloc&) {
        lock.unlock();
        ReturnToSystem(system, {start, bytes});
        throw;
      }
      block = buddy_.Allocate(request.size, request.stream);
      // Another thread may have taken the free block that this chunk was to extend.
      if (block == nullptr) continue;
    }
    HandOut(block);
    return block;
  }
}

Pool::ChunkSize Pool::ChunkSizeFor(const Request& request) {
  const std::size_t granule = SystemFor(request).granule();
  const std::size_t least = SystemBytesFor(request);
  if (request.direct) return {least, least};

  const Region headroom = system_->Headroom();
  std::unique_lock lock(lock_);
  const std::size_t tail = buddy_.FreeBytesBefore(headroom.ptr);
  const bool outgrown = buddy_.HasIdleChunk();
  const std::size_t most_needed = std::max(most_handed_out_, handed_out_ + request.size);
  lock.unlock();

  const bool small = buddy_.IsSmall(request.size);
  if (system_->one_range() && !small) {
    const std::size_t lacking = RoundUp(request.size - std::min(tail, request.size - 1), granule);
    if (lacking > headroom.size) return {least, RoundUp(least, kHugePage)};
    const std::uintptr_t top = Address(headroom.ptr);
    return {lacking, std::min(RoundUp(top + lacking, kHugePage) - top, headroom.size)};
  }
  const std::optional<std::size_t> first = FirstDeviceChunk();
  ChunkSize size = {.least = least, .wanted = first.value_or(0), .mix_sizes = first.has_value()};
  if (size.wanted > least) return size;

  const std::size_t ample = kAmpleFactor * most_needed + kAmpleMargin;
  if (!small && request.effort == AllocEffort::kInsist && stats_.reserved + least > ample &&
      !IsWaitingForRanks()) {  // See Note [Frees and ranks].
    size.surplus = stats_.reserved + least - ample;
  }

  const std::size_t share = RoundDown(stats_.limit / kSharedChunksInLimit, granule);
  if (small) {
    size.wanted = std::max(least, std::min(share, kHugePage));
  } else if (is_gpu_place(place_)) {
    const std::size_t shared = std::min(share, BuddyAllocator::kSharedChunk);
    size.wanted = RoundUp(std::max(least, shared), kHugePage);
  } else {
    // Pinned bytes are all resident, so chunks are exact until sizes are seen to vary.
    size.wanted = outgrown ? RoundUp(least, kHugePage) : least;
  }
  return size;
}

// What --fraction_of_gpu_memory_to_use reserves, if it applies.
std::optional<std::size_t> Pool::FirstDeviceChunk() const {
  if (!is_gpu_place(place_) || stats_.system_allocations > 0 || system_->is_model())
    return std::nullopt;
  const double fraction = FlagValue(Flag::kGpuFraction);
  if (fraction == 0) return std::nullopt;
  const auto free = static_cast<double>(cuda::FreeMemory(place_.device()));
  return RoundDown(std::min(static_cast<std::size_t>(fraction * free), stats_.limit), kHugePage);
}

std::size_t Pool::ReleaseIdle(std::size_t bytes) {
  std::unique_lock lock(lock_);
  const std::vector<Region> regions = buddy_.TakeIdle(bytes);
  lock.unlock();
  std::size_t released = 0;
  for (const Region region : regions) {
    ReturnToSystem(*system_, region);
    released += region.size;
  }
  return released;
}

void Pool::ReturnToSystem(SystemAllocator& system, Region region) {
  if (poisons_) Unpoison(region);
  if (recorded_) recorder::Returned(place_, region);
  system.Free(region);
  std::unique_lock lock(lock_);
  stats_.reserved -= region.size;
  lock.unlock();
  TryLog(LogLevel::kDebug, [&] {
    return StrCat(place_, ": released ", FormatBytes(region.size), ", now ",
                  FormatBytes(stats_.reserved), " of ", FormatBytes(stats_.limit));
  });
}

void Pool::FreeDirect(Block* block) {
  const std::unique_ptr<DirectBlock> direct(static_cast<DirectBlock*>(block));
  ReturnToSystem(*direct->source, {block->ptr, block->size});
  if (block->prev != nullptr) {
    block->prev->next = block->next;
  } else {
    direct_blocks_ = block->next;
  }
  if (block->next != nullptr) block->next->prev = block->prev;
}

SystemAllocator& Pool::SystemFor(const Request& request) const {
  return request.direct != nullptr ? **request.direct : *system_;
}

void Pool::Reclaim() {
  pending_.Poll([&](Block* block) {
    if (is_gpu_place(place_)) {
      const std::lock_guard lock(lock_);
      buddy_.ReserveLists();  // Throws before the block has changed.
    }
    if (!FoldUses(block)) return false;
    if (block->direct) {
      FreeDirect(block);
    } else {
      if (poisons_) Poison({block->ptr, block->size});
      const std::lock_guard lock(lock_);
      buddy_.Free(block);
    }
    return true;
  });
  if (is_gpu_place(place_)) SettleStreams();
  const std::lock_guard lock(lock_);
  frees_until_reclaim_ = pending_.outstanding() + buddy_.stream_count() + kUnsettledBetweenReclaims;
  wants_reclaim_ = false;
}

void Pool::SettleStreams() {
  std::unique_lock lock(lock_);
  const std::vector<StreamPoint> points = buddy_.Outstanding();
  lock.unlock();
  const Timeline* busy = nullptr;  // Each stream's points are in order.
  for (const StreamPoint& point : points) {
    if (point.timeline.get() != busy && !point.IsDone()) busy = point.timeline.get();
  }
  lock.lock();
  const std::vector<std::shared_ptr<Timeline>> closed = buddy_.Settle();
  lock.unlock();
}

void Pool::ReclaimIfFree() {
  const std::unique_lock lock(slow_mutex_, std::try_to_lock);
  if (lock.owns_lock()) Reclaim();
}

std::vector<StreamPoint> Pool::Outstanding() {
  if (cuda::LostToFork()) return {};
  std::unique_lock lock(lock_);
  std::vector<StreamPoint> points = buddy_.Outstanding();
  lock.unlock();
  pending_.AppendOutstanding(points);
  return points;
}

std::size_t Pool::Release() {
  if (lost_to_fork_) return 0;
  if (recorded_) recorder::Released(place_);
  std::unique_lock lock(slow_mutex_);
  DrainCaches();
  Reclaim();
  // Nothing else would ever find out that a stream which was given back has finished.
  std::vector<StreamPoint> points = Outstanding();
  lock.unlock();
  std::erase_if(points, [](const StreamPoint& point) { return !point.timeline->given_back(); });
  for (const StreamPoint& point : points) point.Wait();
  lock.lock();
  if (!points.empty()) Reclaim();
  FreePostponed(place_);
  return ReleaseIdle(SIZE_MAX);
}

void Pool::SetLimit(Limit limit) {
  if (lost_to_fork_) return;
  BoundedWait bounded_wait;
  std::unique_lock slow(slow_mutex_);
  while (stats_.reserved > limit.bytes) {
    const std::size_t allocated = GetStats().allocated;
    if (allocated <= limit.bytes) {
      DrainCaches();
      Reclaim();
      ReleaseIdle(stats_.reserved - std::min(stats_.reserved, limit.bytes));
      if (stats_.reserved <= limit.bytes || bounded_wait.Wait(slow, [&] { return Outstanding(); }))
        continue;
    }
    Fail(ErrorCode::kPreconditionNotMet, "Cannot limit ", place_, " to ", FormatBytes(limit.bytes),
         " (", limit.origin, "): live blocks of ", FormatBytes(allocated), " keep ",
         FormatBytes(stats_.reserved), " reserved. Free them first. The limit stays ",
         FormatBytes(stats_.limit), ".");
  }
  Log(LogLevel::kDebug,
      StrCat(place_, ": limited to ", FormatBytes(limit.bytes), " (", limit.origin, ")"));
  if (recorded_) recorder::Limited(place_, limit);
  limit_origin_ = std::move(limit.origin);
  const std::lock_guard lock(lock_);
  stats_.limit = limit.bytes;
  buddy_.set_most_held_idle(limit.bytes / kHeldIdleShareOfLimit);
}

std::size_t Pool::SystemBytesFor(const Request& request) const {
  return RoundUp(request.size, SystemFor(request).granule());
}

std::string Pool::ExplainFailure(const Request& request) {
  std::unique_lock lock(lock_);
  const std::size_t allocated = AllocatedBytes();
  const std::size_t largest = buddy_.LargestFreeBlock();
  lock.unlock();
  const std::size_t unused = stats_.limit - allocated;
  std::string cause;
  if (request.refused_by_system) {
    cause = SystemFor(request).ExplainRefusal();
  } else if (request.bytes > stats_.limit) {
    cause = "That is more than the whole limit.";
  } else if (SystemBytesFor(request) > stats_.limit) {
    cause = StrCat("It rounds up to ", SystemBytesFor(request), " bytes, past the whole limit of ",
                   stats_.limit, ".");
  } else if (request.size <= unused) {
    cause = StrCat("The pool is fragmented: ", FormatBytes(unused),
                   " is unused, but in pieces between live blocks. Call memory::Release between "
                   "phases whose sizes differ.");
  } else {
    cause = "The pool is exhausted: free some memory or raise the limit.";
  }
  return StrCat("Out of memory on ", place_, ": asked for ", FormatBytes(request.bytes), " with ",
                FormatBytes(allocated), " of ", FormatBytes(stats_.limit),
                " in use (largest free block ", FormatBytes(largest), "). ", cause,
                " The limit is ", limit_origin_, ".");
}

}  // namespace paddle_lite::memory
