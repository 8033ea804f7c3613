#include "memory/pool/budget.h"

#include <algorithm>
#include <utility>

#include "memory/pool/pending_frees.h"
#include "memory/pool/sizing.h"

namespace paddle_lite::memory {
namespace {

constexpr int kMostFruitlessCalls = 64;

// The pools whose callbacks this thread is inside.
class InsideCallback {
 public:
  explicit InsideCallback(const Budget* budget)
      : budget_(budget), outer_(std::exchange(innermost, this)) {}
  ~InsideCallback() { innermost = outer_; }

  static bool Of(const Budget* budget) {
    const InsideCallback* call = innermost;
    while (call != nullptr && call->budget_ != budget) call = call->outer_;
    return call != nullptr;
  }

 private:
  static inline constinit thread_local const InsideCallback* innermost = nullptr;
  const Budget* budget_;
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

Budget::Budget(Place place, Limit limit, const CacheSet& caches, PoolObserver& observer)
    : peak_error_(PeakError(limit.bytes)),
      stats_{.limit = limit.bytes},
      place_(place),
      caches_(caches),
      observer_(observer),
      limit_origin_(std::move(limit.origin)) {}

void Budget::SamplePeak() {
  sampled_at_ = std::max(sampled_at_, handed_out_);
  need_ = std::max(need_, handed_out_);
  GetStats();
}

Stats Budget::GetStats() {
  stats_.allocated = handed_out_ - std::min(handed_out_, caches_.CachedBytes());
  stats_.peak_allocated = std::max(stats_.peak_allocated, stats_.allocated);
  return stats_;
}

void Budget::ResetPeaks() {
  ForgetNeed();
  stats_.peak_allocated = 0;
  stats_.peak_reserved = stats_.reserved;
  GetStats();
}

std::size_t Budget::Allocated() {
  const std::lock_guard guard(lock);
  return GetStats().allocated;
}

bool Budget::Obtain(Request& request, RefusedBy source, std::size_t least, std::size_t wanted,
                    const MakeRoom& make_room, FunctionRef<bool(std::size_t bytes)> take) {
  for (std::size_t bytes = wanted;;) {
    const std::size_t room = stats_.limit - stats_.reserved;
    const bool allowed = bytes <= room;
    if (allowed && take(bytes)) return true;
    request.refused_by = allowed ? source : RefusedBy::kNone;
    if (!make_room) return false;
    if ((*make_room)(allowed ? bytes : bytes - room)) continue;
    if (bytes == least) return false;
    bytes = least;
  }
}

void Budget::NoteReserved(Region region, bool in_range) noexcept {
  observer_.Reserved(region, in_range);
  std::unique_lock guard(lock);
  stats_.reserved += region.size;
  stats_.peak_reserved = std::max(stats_.peak_reserved, stats_.reserved);
  ++stats_.system_allocations;
  guard.unlock();
  TryLog(LogLevel::kDebug, [&] {
    return StrCat(place_, ": reserved ", FormatBytes(region.size), " more, now ",
                  FormatBytes(stats_.reserved), " of ", FormatBytes(stats_.limit));
  });
}

void Budget::NoteReturned(Region region) noexcept {
  observer_.Returned(region);
  std::unique_lock guard(lock);
  stats_.reserved -= region.size;
  guard.unlock();
  TryLog(LogLevel::kDebug, [&] {
    return StrCat(place_, ": released ", FormatBytes(region.size), ", now ",
                  FormatBytes(stats_.reserved), " of ", FormatBytes(stats_.limit));
  });
}

bool Budget::Satisfy(Request& request, const Remedies& remedies) {
  for (int calls_left = InsideCallback::Of(this) ? 0 : kMostFruitlessCalls;;) {
    if (AttemptOrWait(request, remedies)) return true;
    if (request.effort == AllocEffort::kTry) return false;
    std::unique_lock slow(slow_mutex);
    const std::shared_ptr<const OutOfMemoryCallback> callback = callback_;
    if (callback == nullptr || calls_left == 0) {
      const std::string message = ExplainFailure(request, remedies.describe());
      Log(LogLevel::kDebug, message);
      throw Error(ErrorCode::kResourceExhausted, message);
    }
    const std::size_t allocated = Allocated();
    const std::size_t limit = stats_.limit;
    slow.unlock();
    const InsideCallback inside(this);
    const bool again = (*callback)({place_, request.bytes, request.refused_by != RefusedBy::kNone});
    slow.lock();
    const bool made_room = Allocated() < allocated || stats_.limit > limit;
    calls_left = !again ? 0 : made_room ? kMostFruitlessCalls : calls_left - 1;
  }
}

bool Budget::AttemptOrWait(Request& request, const Remedies& remedies) {
  BoundedWait bounded_wait;
  std::unique_lock slow(slow_mutex);
  request.refused_by = RefusedBy::kNone;
  // Nothing can make the room that live blocks take.
  while (request.size <= stats_.limit && Allocated() <= stats_.limit - request.size) {
    if (remedies.attempt()) return true;
    if (request.effort == AllocEffort::kTry) break;
    if (remedies.has_new_frees() && bounded_wait.Retry()) continue;
    if (!bounded_wait.Wait(slow, remedies.outstanding)) break;
  }
  return false;
}

std::string Budget::ExplainFailure(const Request& request, const Shortage& shortage) {
  const std::size_t allocated = Allocated();
  const std::size_t unused = stats_.limit - allocated;
  std::string cause;
  if (request.refused_by != RefusedBy::kNone) {
    cause = shortage.refusal;
  } else if (request.bytes > stats_.limit) {
    cause = "That is more than the whole limit.";
  } else if (shortage.system_bytes > stats_.limit) {
    cause = StrCat("It rounds up to ", shortage.system_bytes, " bytes, past the whole limit of ",
                   stats_.limit, ".");
  } else if (request.size <= unused && shortage.kept_for_graphs > 0) {
    cause = StrCat("Graphs keep another ", FormatBytes(shortage.kept_for_graphs),
                   " for their temporaries. Drop a Graph, or raise the limit.");
  } else if (request.size <= unused) {
    cause = StrCat("The pool is fragmented: ", FormatBytes(unused),
                   " is unused, but shares pages or chunks with live blocks. Raise the limit, or "
                   "free blocks that were allocated together.");
  } else {
    cause = StrCat("The pool is exhausted, and ", FormatBytes(request.size - unused),
                   " short: free some memory or raise the limit.");
  }
  return StrCat("Out of memory on ", place_, ": asked for ", FormatBytes(request.bytes), " with ",
                FormatBytes(allocated), " of ", FormatBytes(stats_.limit),
                " in use (largest free block ", FormatBytes(shortage.largest_free_block), "). ",
                cause, " The limit is ", limit_origin_, ".");
}

void Budget::SetLimit(Limit limit, FunctionRef<void(std::size_t bytes)> shrink,
                      FunctionRef<std::vector<StreamPoint>()> outstanding) {
  BoundedWait bounded_wait;
  std::unique_lock slow(slow_mutex);
  while (stats_.reserved > limit.bytes) {
    const std::size_t allocated = Allocated();
    if (allocated <= limit.bytes) {
      shrink(stats_.reserved - limit.bytes);
      if (stats_.reserved <= limit.bytes || bounded_wait.Wait(slow, outstanding)) continue;
    }
    Fail(ErrorCode::kPreconditionNotMet, "Cannot limit ", place_, " to ", FormatBytes(limit.bytes),
         " (", limit.origin, "): live blocks of ", FormatBytes(allocated), " keep ",
         FormatBytes(stats_.reserved), " reserved. Free them first. The limit stays ",
         FormatBytes(stats_.limit), ".");
  }
  Log(LogLevel::kDebug,
      StrCat(place_, ": limited to ", FormatBytes(limit.bytes), " (", limit.origin, ")"));
  observer_.Limited(limit);
  limit_origin_ = std::move(limit.origin);
  const std::lock_guard guard(lock);
  stats_.limit = limit.bytes;
  peak_error_ = PeakError(limit.bytes);
}

void Budget::SetOutOfMemoryCallback(OutOfMemoryCallback callback) {
  std::shared_ptr<const OutOfMemoryCallback> shared;
  if (callback) shared = std::make_shared<const OutOfMemoryCallback>(std::move(callback));
  const std::lock_guard slow(slow_mutex);
  callback_.swap(shared);
}

}  // namespace paddle_lite::memory
