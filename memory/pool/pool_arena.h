#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "memory/pool/buddy_allocator.h"
#include "memory/pool/budget.h"
#include "memory/pool/direct_blocks.h"
#include "memory/pool/mappings.h"
#include "memory/pool/pending_frees.h"
#include "memory/pool/request.h"
#include "memory/pool/sleep_gate.h"
#include "memory/pool/sources.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

class Pool;
struct ArenaHandle;
struct SavedContents;

// Blocks that share their pages with no others: a pool's own, or those of one memory::Arena. See
// Note [Pool locks].
class PoolArena {
 public:
  PoolArena(Pool& pool, Budget& budget, Sources& sources, bool is_own);

  Pool& pool() const { return pool_; }
  std::size_t age() const { return buddy_.age(); }
  bool is_own() const { return is_own_; }
  SleepGate& gate() { return gate_; }

  // The common paths, which need the spin lock. pool_arena.cc has those that are not here.

  // Where the best block for the request starts, or null.
  Block* BestFit(const Request& request) const {
    return buddy_.BestFit(request.size, request.stream);
  }
  // Null unless `fit` is ready to be used.
  Block* TakeIfReady(Block* fit, const Request& request);
  // More such blocks for a cache. It fills `room` from its end, and returns the part that it did.
  // The caller counts them in the budget once they are cached.
  std::span<CachedBlock> TakeSeveral(const Request& request, std::span<CachedBlock> room);
  // For a block that has no use left, or only its `ready` on the pool's context stream.
  void TakeBack(Block* block);
  // For any other. True if it is time to Reclaim.
  bool TakeBackLater(Block* block, bool has_uses);
  bool Holds(const std::byte* address) const { return buddy_.Holds(address); }
  // Null unless no block is left to want them.
  std::shared_ptr<const SavedContents> TakeUnwantedContents() {
    return taken_bytes_ == 0 ? std::move(saved_) : nullptr;
  }
  // Whether its live blocks have no memory. They then do not count in the budget.
  bool unmapped() const { return unmapped_; }
  void SetLimit(std::size_t limit);
  void ShrinkRecords() { buddy_.ShrinkRecords(); }

  // Moves a freed block's one use, if it has one, to `ready`. False if the block has to wait.
  bool FoldUses(Block* block) const;

  // The rest need the slow mutex instead.

  // Takes back the frees that streams have finished, without asking `except`.
  void Reclaim(DirectBlocks& direct, const Timeline* except = nullptr);
  bool HasNewFrees() const { return pending_.HasNew(); }
  void AppendOutstanding(std::vector<StreamPoint>& points);
  // In no order, without the frees that wait.
  std::vector<Region> LiveBlocks();
  std::vector<Region> MappedPages() const { return mappings_.All(/*chunks=*/false); }
  void AddToSnapshot(recorder::PoolSnapshot& snapshot);
  std::size_t LargestFreeBlock();
  // What it holds beside its live blocks because it is kept.
  std::size_t KeptBytes();
  bool CheckInvariants();

  // arena_growth.cc. These return null if they cannot serve the request.

  enum class Search { kBestFit, kUsualPlaces, kAnywhere };
  // A block that needs no more memory.
  Block* TakeMapped(const Request& request, Search search);
  Block* TakeAtAddress(Request& request, const MakeRoom& make_room);
  Block* GrowByPages(Request& request, const MakeRoom& make_room);
  Block* GrowByChunk(Request& request, const MakeRoom& make_room);
  // Takes `bytes` for large blocks ahead of their requests, if the system has them.
  void GrowAhead(std::size_t bytes);
  // Whether cached small blocks may be keeping large holes apart. Either lock will do.
  bool HasSmallAmongLarge() const { return buddy_.rules.small_go_among_large; }

  // arena_shrinking.cc.

  // Gives back idle memory until it has `bytes` or there is no more. Returns how much it did. For
  // SIZE_MAX the ranges that are left empty go too.
  std::size_t ReleaseIdle(std::size_t bytes, IdleRule rule);
  // The same until it holds at most `bytes`. False if it still has more.
  bool ShrinkTo(std::size_t bytes);
  // See Note [Unused memory].
  void MarkIdleAsUnused();
  bool IsEmpty();
  // Whether it has no blocks, or other ones than at the last call.
  bool MayHaveShrunk();

  // The runs of blocks that are not free, in order.
  std::vector<Region> LiveRuns();
  // Unmaps the pages of the live blocks too. No stream may touch them.
  void UnmapAll() noexcept;
  // Undoes that for `runs`, or does nothing.
  bool MapAgain(Request& request, std::span<const Region> runs, const MakeRoom& make_room);

  // For a memory::Arena. These need neither lock.

  std::shared_ptr<const SavedContents> saved();
  void SetSaved(std::shared_ptr<const SavedContents> contents) noexcept;
  // See KeepPagesUntil.
  void KeepUntil(StreamPoint point) noexcept;
  bool IsKept() { return KeptUntil().timeline != nullptr; }
  std::weak_ptr<ArenaHandle> handle;
  std::atomic<std::uint64_t> discards{0};  // How often its contents have been dropped.
  std::atomic<bool> closed{false};         // The handle is gone, so no more blocks will come.

 private:
  // One block may keep at most this part of the limit idle in its chunk.
  static constexpr std::size_t kHeldIdleShareOfLimit = 4;
  // Each pending free and each stream's free lists hold on to a timeline. A pool that has room
  // would never ask whether those are done, so it also does when they have doubled, plus this many.
  static constexpr std::size_t kUnsettledBetweenReclaims = 16;

  void HandOut(Block* block);
  void FreeToBuddy(Block* block);
  void SettleStreams(const Timeline* except);
  StreamPoint KeptUntil();

  // arena_growth.cc.
  std::size_t HeldWith(const Request& request);
  bool AddRange(Request& request, const MakeRoom& make_room, bool small);
  // Returns its first `taken` bytes as a block, or for 0 the free chunk.
  Block* AddChunk(std::size_t bytes, bool small, std::size_t taken);
  // Maps what a taken block lacks, and perhaps more within `ahead`. Otherwise frees the block.
  Block* MapAndHandOut(Block* block, Request& request, Region ahead, const MakeRoom& make_room);
  Region GrowthFor(const Block* block) const;
  Block* FinishTaking(Block* block);

  // arena_shrinking.cc.
  // For a withdrawn block. A range goes only with `range_too`, once it has no memory.
  void PutBackOrRemove(Block* block, bool range_too) noexcept;

  Pool& pool_;
  Budget& budget_;
  Sources& sources_;
  const bool is_own_;
  SleepGate gate_;

  // Under the spin lock.
  std::size_t taken_bytes_ = 0;  // Live and cached.
  bool unmapped_ = false;        // Changes under both locks, as do the buddy allocator's rules.
  std::size_t frees_until_reclaim_ = kUnsettledBetweenReclaims;
  std::shared_ptr<const SavedContents> saved_;
  StreamPoint kept_until_;
  BuddyAllocator buddy_;

  // Under the slow mutex.
  PendingFrees pending_;
  Mappings mappings_;
  std::size_t taken_when_asked_ = 0;
  bool has_small_range_ = false;
  std::size_t last_chunk_for_ = 0;
};

inline void PoolArena::HandOut(Block* block) {
  block->arena = this;
  block->size_class = Block::kUncached;
  taken_bytes_ += block->size;
  budget_.HandOut(block->size);
}

inline Block* PoolArena::TakeIfReady(Block* fit, const Request& request) {
  if (fit == nullptr || !BuddyAllocator::IsReady(fit, request.size)) return nullptr;
  if (request.stream != nullptr) buddy_.ReserveLists();
  Block* block = buddy_.Take(fit, request.size);
  HandOut(block);
  return block;
}

inline void PoolArena::FreeToBuddy(Block* block) {
  buddy_.Free(block, unmapped_ ? 0 : block->size);
}

inline void PoolArena::TakeBack(Block* block) {
  taken_bytes_ -= block->size;
  if (!unmapped_) budget_.TakeBack(block->size);
  FreeToBuddy(block);
}

}  // namespace paddle_lite::memory
