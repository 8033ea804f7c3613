#include "framework/tensor/tracking/use_tracker.h"

#include <algorithm>
#include <new>

#include "platform/internal.h"

namespace paddle_lite {
namespace {

// Past this many uses, those of one stream are merged, at the price of waiting for too much.
constexpr std::size_t kMostUses = 64;
// Closed streams are asked whether they have finished when the uses have doubled, plus this many.
constexpr std::size_t kUsesBetweenPolls = 4;

bool Conflict(ByteAccess a, ByteAccess b) {
  return (a.write || b.write) && a.range.Overlaps(b.range);
}

// Whether whatever conflicts with `b` conflicts with `a` too.
bool Subsumes(ByteAccess a, ByteAccess b) {
  return (a.write || !b.write) && a.range.Covers(b.range);
}

bool TouchesAllOf(ByteAccess a, ByteAccess b) { return a.solid && a.range.Covers(b.range); }

}  // namespace

void UseTracker::WaitForConflicts(ByteAccess access, const Timeline* stream) {
  if (cuda::LostToFork()) return;  // The parent's streams do not touch a child's copy.
  std::vector<StreamPoint> points;
  std::unique_lock lock(mutex_);
  for (Use& use : uses_) {
    if (!Conflict(access, use.access)) continue;
    const Ticket ticket = use.point.timeline->Resolve(use.point.ticket);
    if (use.point.timeline.get() != stream && TouchesAllOf(access, use.access)) {
      use.point.ticket = ticket;
    }
    points.push_back({use.point.timeline, ticket});
  }
  lock.unlock();
  for (const StreamPoint& point : points) point.Wait();
  ThrowIfPointerFailed();
  lock.lock();
  Prune();
}

void UseTracker::Order(const std::shared_ptr<Timeline>& stream, ByteAccess access) {
  if (!any_.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(mutex_);
  ForgetClosedStreams();
  // The waits queued below stand in for these.
  const auto superseded = [&](const Use& use) {
    return use.point.timeline != stream && use.point.ticket != kOpenTicket && access.write &&
           Subsumes(access, use.access);
  };
  for (Use& use : uses_) {
    if (use.point.timeline == stream || !Conflict(access, use.access)) continue;
    const Ticket ticket = use.point.timeline->Resolve(use.point.ticket);
    stream->WaitFor(*use.point.timeline, ticket);
    if (TouchesAllOf(access, use.access)) use.point.ticket = ticket;
  }
  if (std::none_of(uses_.begin(), uses_.end(), superseded)) return;
  Add({{stream, stream->Now()}, access});
  std::erase_if(uses_, superseded);
}

void UseTracker::Record(const StreamPoint& point, ByteAccess access) {
  if (point.timeline == nullptr || access.range.begin == access.range.end) return;
  try {
    const std::lock_guard lock(mutex_);
    Add({point, access});
  } catch (const std::bad_alloc&) {
    if (point.ticket == kOpenTicket) throw;
    point.Wait();
  }
}

void UseTracker::MarkEnds() {
  const std::lock_guard lock(mutex_);
  for (Use& use : uses_) {
    StreamPoint& point = use.point;
    // A closed stream's end stands for its open uses.
    if (point.timeline->closed() || point.ticket < point.timeline->Now()) continue;
    point.ticket = point.timeline->Mark();
  }
}

void UseTracker::Forget() {
  const std::lock_guard lock(mutex_);
  uses_.clear();
  any_ = false;
}

void UseTracker::Swap(UseTracker& other) noexcept {
  uses_.swap(other.uses_);
  std::swap(block_uses_, other.block_uses_);
  any_ = !uses_.empty();
  other.any_ = !other.uses_.empty();
}

void UseTracker::Add(const Use& use) {
  const auto implies = [](const Use& a, const Use& b) {
    // Another reader ends an open write, but must not end an open read with it.
    const bool ends_sooner = b.point.ticket == kOpenTicket && a.access.write != b.access.write;
    return a.point.timeline == b.point.timeline && a.point.ticket >= b.point.ticket &&
           Subsumes(a.access, b.access) && !ends_sooner;
  };
  if (std::any_of(uses_.begin(), uses_.end(), [&](const Use& old) { return implies(old, use); })) {
    return;
  }
  uses_.reserve(uses_.size() + 1);
  if (block_uses_ != nullptr) block_uses_->reserve(block_uses_->size() + uses_.size() + 1);
  std::erase_if(uses_, [&](const Use& old) { return implies(use, old); });
  uses_.push_back(use);
  Prune();
}

void UseTracker::ForgetClosedStreams() {
  uses_after_polling_ = std::min(uses_after_polling_, uses_.size());
  if (uses_.size() < 2 * uses_after_polling_ + kUsesBetweenPolls) return;
  for (Use& use : uses_) {
    if (use.point.timeline->closed() && !use.point.IsDone()) use.point.FallBackToWholeDevice();
  }
  // Uses of the whole device merge at once. Counted apart, they would put the next poll ever later.
  uses_after_merging_ = 0;
  Prune();
  uses_after_polling_ = uses_.size();
}

void UseTracker::Prune() {
  std::erase_if(uses_, [](const Use& use) { return use.point.KnownDone(); });
  // What cannot be merged is of so many streams that searching it at every use would be slow.
  uses_after_merging_ = std::min(uses_after_merging_, uses_.size());
  if (uses_.size() > (uses_after_merging_ > kMostUses ? 2 * uses_after_merging_ : kMostUses))
    MergeUses();
  any_.store(!uses_.empty(), std::memory_order_release);
}

void UseTracker::MergeUses() {
  // The oldest first, as it is the likeliest to be done already.
  for (auto old = uses_.begin(); uses_.size() > kMostUses && old != uses_.end();) {
    const auto later = std::find_if(old + 1, uses_.end(), [&](const Use& use) {
      return use.point.timeline == old->point.timeline && use.access.write == old->access.write;
    });
    if (later == uses_.end()) {
      ++old;
      continue;
    }
    ByteRange& range = later->access.range;
    range = {std::min(range.begin, old->access.range.begin),
             std::max(range.end, old->access.range.end)};
    later->point.ticket = std::max(later->point.ticket, old->point.ticket);
    old = uses_.erase(old);
  }
  uses_after_merging_ = uses_.size();
}

}  // namespace paddle_lite
