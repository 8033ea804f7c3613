// An arena's blocks on their way to caches and back from streams.
#include "memory/pool/pool_arena.h"

#include <algorithm>
#include <mutex>
#include <new>
#include <unordered_set>
#include <utility>

namespace paddle_lite::memory {

PoolArena::PoolArena(Pool& pool, Budget& budget, Sources& sources, bool is_own)
    : pool_(pool), budget_(budget), sources_(sources), is_own_(is_own), mappings_(budget, sources) {
  SetLimit(budget.limit());
}

void PoolArena::SetLimit(std::size_t limit) {
  buddy_.rules.most_held_idle = limit / kHeldIdleShareOfLimit;
}

std::span<CachedBlock> PoolArena::TakeSeveral(const Request& request, std::span<CachedBlock> room) {
  std::size_t left = room.size();
  const auto note = [&](Block* block) {
    block->arena = this;
    block->size_class = kClassOfLine[(request.size - 1) / 64];
    taken_bytes_ += request.size;
    room[--left] = {block, block->ptr};
  };
  try {
    while (left > 0) {
      Block* fit = BestFit(request);
      if (fit == nullptr || fit->ready_bytes < request.size) break;
      buddy_.TakeSeveral(fit, request.size, left, note);
    }
  } catch (const std::bad_alloc&) {
    // A cache can do with fewer.
  }
  return room.subspan(left);
}

bool PoolArena::TakeBackLater(Block* block, bool has_uses) {
  const std::size_t streams = buddy_.stream_count();
  if (!has_uses && buddy_.HasListsFor(block->ready.timeline.get())) {
    TakeBack(block);
    if (buddy_.stream_count() == streams) return false;
  } else {
    if (!block->direct) taken_bytes_ -= block->size;
    if (!unmapped_) budget_.TakeBack(block->size);
    pending_.Add(block);
  }
  return frees_until_reclaim_ > 0 && --frees_until_reclaim_ == 0;
}

bool PoolArena::FoldUses(Block* block) const {
  for (StreamPoint& use : block->uses) {
    use.FallBackToWholeDevice();
    use.ticket = use.timeline->Resolve(use.ticket);
  }
  std::erase_if(block->uses, [](const StreamPoint& use) { return use.KnownDone(); });
  if (block->uses.empty()) {
    // Its owner may have failed before it declared anything, so earlier work still counts.
    if (block->ready.KnownDone()) block->ready = {};
    return true;
  }
  block->ready = {};
  // The host touches its memory at once, so only a device block can ride on a stream's order.
  if (block->uses.size() > 1 || !is_gpu_place(budget_.place()) || block->direct) return false;
  block->ready = std::move(block->uses.front());
  block->uses.clear();
  return true;
}

void PoolArena::Reclaim(DirectBlocks& direct, const Timeline* except) {
  const bool on_device = is_gpu_place(budget_.place());
  pending_.Poll([&](Block* block) {
    if (on_device) {
      const std::lock_guard lock(budget_.lock);
      buddy_.ReserveLists();  // Throws before the block has changed.
    }
    if (!FoldUses(block)) return false;
    if (block->direct) {
      direct.Free(block);
      return true;
    }
    if (!unmapped_) budget_.observer().Reusable(block->region());
    const std::lock_guard lock(budget_.lock);
    FreeToBuddy(block);
    return true;
  });
  if (on_device) SettleStreams(except);
  const StreamPoint kept = KeptUntil();
  if (kept.timeline != nullptr && kept.ticket != kOpenTicket && kept.IsDone()) KeepUntil({});
  const std::lock_guard lock(budget_.lock);
  frees_until_reclaim_ = pending_.outstanding() + buddy_.stream_count() + kUnsettledBetweenReclaims;
}

void PoolArena::SettleStreams(const Timeline* except) {
  std::unique_lock lock(budget_.lock);
  const std::vector<StreamPoint> points = buddy_.Outstanding(except);
  lock.unlock();
  if (points.empty() && except != nullptr) return;
  const Timeline* busy = nullptr;  // Each stream's points are in order.
  for (const StreamPoint& point : points) {
    if (point.timeline.get() != busy && !point.IsDone()) busy = point.timeline.get();
  }
  lock.lock();
  const std::vector<std::shared_ptr<Timeline>> closed_streams = buddy_.Settle();
  lock.unlock();
}

void PoolArena::AppendOutstanding(std::vector<StreamPoint>& points) {
  std::unique_lock lock(budget_.lock);
  const std::vector<StreamPoint> of_lists = buddy_.Outstanding();
  lock.unlock();
  points.insert(points.end(), of_lists.begin(), of_lists.end());
  pending_.AppendOutstanding(points);
  const StreamPoint kept = KeptUntil();
  if (kept.timeline != nullptr && kept.ticket != kOpenTicket) points.push_back(kept);
}

std::vector<Region> PoolArena::LiveBlocks() {
  std::unordered_set<const Block*> freed;
  pending_.ForEach([&](const Block* block) { freed.insert(block); });
  std::vector<Region> blocks;
  const std::lock_guard lock(budget_.lock);
  buddy_.VisitTaken([&](const Block* block) {
    if (!freed.contains(block)) blocks.push_back(block->region());
  });
  return blocks;
}

void PoolArena::AddToSnapshot(recorder::PoolSnapshot& snapshot) {
  const auto append = [](std::vector<Region>& to, const std::vector<Region>& more) {
    to.insert(to.end(), more.begin(), more.end());
  };
  append(snapshot.chunks, mappings_.All(/*chunks=*/true));
  append(snapshot.pages, MappedPages());
  if (!unmapped_) append(snapshot.blocks, LiveBlocks());
}

std::size_t PoolArena::LargestFreeBlock() {
  std::size_t largest = 0;
  const std::lock_guard lock(budget_.lock);
  buddy_.VisitFree([&](const Block* block) {
    if (block->size > largest) largest = std::max(largest, mappings_.ReadyBytes(block->region()));
  });
  return largest;
}

std::size_t PoolArena::KeptBytes() {
  const std::lock_guard lock(budget_.lock);
  return kept_until_.timeline == nullptr ? 0 : mappings_.bytes() - taken_bytes_;
}

StreamPoint PoolArena::KeptUntil() {
  if (is_own_) return {};
  const std::lock_guard lock(budget_.lock);
  return kept_until_;
}

void PoolArena::KeepUntil(StreamPoint point) noexcept {
  const std::lock_guard lock(budget_.lock);
  std::swap(kept_until_, point);  // The old timeline may end, which must come after the lock's end.
}

std::shared_ptr<const SavedContents> PoolArena::saved() {
  const std::lock_guard lock(budget_.lock);
  return saved_;
}

void PoolArena::SetSaved(std::shared_ptr<const SavedContents> contents) noexcept {
  const std::lock_guard lock(budget_.lock);
  if (taken_bytes_ > 0 || contents == nullptr) saved_.swap(contents);
}

bool PoolArena::CheckInvariants() {
  const std::lock_guard lock(budget_.lock);
  bool sound = buddy_.CheckInvariants(taken_bytes_);
  buddy_.VisitFree([&](const Block* block) {
    sound = sound && block->ready_bytes <= mappings_.ReadyBytes(block->region());
  });
  buddy_.VisitTaken([&](const Block* block) {
    sound = sound && (unmapped_ || mappings_.ReadyBytes(block->region()) == block->size);
  });
  return sound;
}

}  // namespace paddle_lite::memory
