#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "memory/pool/block.h"
#include "memory/pool/block_records.h"
#include "memory/pool/free_tree.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Splits ranges and chunks into blocks, best fit, and merges free neighbours, their buddies. Unlike
// the textbook's, it rounds to no power of two. It is only bookkeeping: it takes no lock and calls
// neither the system nor CUDA. Where it puts a block does not depend on which pages are mapped, so
// a loop's blocks land where they did the last time.
//
// Small and large blocks keep to ranges and chunks of their own, or one small block would hold a
// large chunk or a handle, or keep two large holes apart.
//
// Note [Stream lists]: a block freed while a stream may still touch it joins that stream's free
// lists. Only the same stream may have it again, which needs no event, until Settle moves it to the
// clean lists. Blocks of different streams do not merge, or one small free would tie a whole range
// to its stream.
class BuddyAllocator {
 public:
  // What decides which ranges and chunks suit a size.
  struct Rules {
    std::size_t largest_small = 256 * kKiB;
    // A block does not enter an idle chunk over twice its size if it would hold this much more.
    std::size_t most_held_idle = SIZE_MAX / 2;
    bool large_enter_any_chunk = false;
    bool small_go_among_large = false;  // When there is no room among the small.
  };
  // The largest idle chunk that a large block may enter whatever its size.
  static constexpr std::size_t kSharedChunk = 16 * kMiB;

  BuddyAllocator() = default;
  BuddyAllocator(const BuddyAllocator&) = delete;
  BuddyAllocator& operator=(const BuddyAllocator&) = delete;

  Rules rules;
  bool IsSmall(std::size_t size) const { return size <= rules.largest_small; }

  // These find where a block could start that is safe on `stream`, or on the host for null. They
  // return a free block for Take, or null. The block may be too short, if free ones follow it.
  Block* BestFit(std::size_t size, const Timeline* stream) const;
  // The same among longer runs of clean blocks and blocks of `stream`. Like the next, it gives up
  // after some thousands.
  Block* BestRun(std::size_t size, const Timeline* stream) const;
  // The smallest single block that is `suitable`. `anywhere` sets the rules aside.
  Block* FindIf(std::size_t size, const Timeline* stream, bool anywhere,
                FunctionRef<bool(const Block*)> suitable) const;

  // Whether the first `size` bytes from `first` on are known to be ready.
  static bool IsReady(const Block* first, std::size_t size) {
    return first->ready_bytes >= size ||
           (first->ready_bytes == first->size && first->size + first->next->ready_bytes >= size);
  }
  // Whether a block there would come from the unused end of a range.
  static bool IsEndOfRange(const Block* block) {
    return block->next == nullptr && !block->in_chunk;
  }

  // Takes `size` bytes that start `offset` into `first`. If it throws, nothing has changed.
  Block* Take(Block* first, std::size_t size, std::size_t offset = 0);
  // Takes as many blocks of `size` as the ready bytes of `first` hold, from 1 to `most`, and gives
  // them to `note` in order.
  void TakeSeveral(Block* first, std::size_t size, std::size_t most,
                   FunctionRef<void(Block*)> note);
  // Takes all of a free block, and allocates nothing.
  static void Withdraw(Block* block) { block->tree->Erase(block); }
  // Its `ready` picks the lists. It allocates nothing if that stream has some.
  void Free(Block* block, std::size_t ready_bytes);

  // Whether the stream has lists, or can have spare ones. That leaves one spare, so that one
  // stream, whose blocks the caller frees without asking, always has lists.
  bool HasListsFor(const Timeline* stream) const;
  void ReserveLists() {
    while (spare_lists_.size() < kSpareLists) spare_lists_.emplace_back();
  }
  std::size_t stream_count() const { return stream_lists_.size(); }
  // The distinct points that the streams' blocks wait for, but for those of `except`.
  std::vector<StreamPoint> Outstanding(const Timeline* except = nullptr) const;
  // Cleans the blocks whose points are known to be done. Returns the timelines whose lists it
  // emptied, since dropping one may call CUDA.
  std::vector<std::shared_ptr<Timeline>> Settle();

  // Adds addresses as one free block. All of a chunk is ready, and none of a range.
  Block* Add(Region region, bool small, bool chunk);
  // Forgets a range or chunk that has been withdrawn whole.
  void Remove(Block* block);
  bool empty() const { return first_blocks_.empty(); }
  bool Holds(const std::byte* address) const { return HasHeldSince(address, age()); }
  // How many ranges and chunks have been added. It needs no lock.
  std::size_t age() const { return age_; }
  bool HasHeldSince(const std::byte* address, std::size_t age) const;
  bool HasIdleChunk() const { return !clean_.idle.empty(); }
  void ShrinkRecords() { records_.Shrink(); }

  // Visits the clean blocks that could give `wanted` bytes back, best first, while `visit` returns
  // true: idle chunks, and then blocks of at least `least` bytes from the largest down.
  void VisitIdle(std::size_t wanted, std::size_t least, FunctionRef<bool(Block*)> visit) const;
  void VisitFree(FunctionRef<void(Block*)> visit) const;
  // By address.
  void VisitTaken(FunctionRef<void(const Block*)> visit) const;
  // Whether the records agree with each other, and account for `taken_bytes`. For tests.
  bool CheckInvariants(std::size_t taken_bytes) const;

 private:
  struct FreeLists {
    std::shared_ptr<Timeline> timeline;
    FreeTree small;
    FreeTree large;
    FreeTree idle;  // Whole chunks.

    template <typename Visit>
    void ForEach(const Visit& visit) const {
      for (const FreeTree* tree : {&small, &large, &idle}) tree->ForEach(visit);
    }
  };
  struct Start {
    Block* first;  // It stays so through splits and merges.
    std::size_t size;
    std::size_t added_at;
  };

  // For streams that free their first block between one allocation and the next.
  static constexpr std::size_t kSpareLists = 8;

  const FreeLists* FindLists(const Timeline* stream) const;
  FreeLists& ListsOf(const std::shared_ptr<Timeline>& timeline);
  Block* BestFitIn(const FreeLists& lists, std::size_t size) const;
  Block* BestIdleChunk(const FreeLists& lists, std::size_t size) const;
  void Insert(Block* block);
  // Keeps the first `size` bytes in `block` and returns the rest. Neither is in a tree.
  Block* Split(Block* block, std::size_t size);
  void AbsorbNext(Block* block);

  BlockRecords records_;
  std::list<FreeLists> stream_lists_;
  std::list<FreeLists> spare_lists_;
  std::map<const std::byte*, Start> first_blocks_;  // Of each range and chunk.
  std::atomic<std::size_t> age_{0};
  FreeLists clean_;
};

}  // namespace paddle_lite::memory
