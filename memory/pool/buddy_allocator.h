#pragma once

#include <cstddef>
#include <deque>
#include <list>
#include <memory>
#include <vector>

#include "memory/pool/block.h"
#include "memory/pool/free_tree.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Splits chunks into blocks, best fit, and merges free neighbours, their buddies. Unlike the
// textbook's, it rounds to no power of two. It is only bookkeeping: it takes no lock and calls
// neither the system nor CUDA.
//
// Note [Stream lists]: a block freed while a stream may still touch it joins that stream's free
// lists. Only the same stream may have it again, which needs no event, until Settle moves it to the
// clean lists. Blocks of different streams do not merge, or one small free would tie a whole chunk
// to its stream.
class BuddyAllocator {
 public:
  // Small and large blocks keep to chunks of their own, or one small block would hold a large chunk
  // or keep two large holes apart. Chunks come and go whole, except that with `one_range` the large
  // ones join into one range, from which any idle huge page can be taken out.
  explicit BuddyAllocator(bool one_range) : one_range_(one_range) {}
  BuddyAllocator(const BuddyAllocator&) = delete;
  BuddyAllocator& operator=(const BuddyAllocator&) = delete;

  // A small block's chunk is at most kHugePage. A range wastes nothing, so it starts sooner.
  static constexpr std::size_t kLargestSmall = kMiB;
  static constexpr std::size_t kLargestSmallBesideRange = 256 * kKiB;
  bool IsSmall(std::size_t size) const {
    return size <= (one_range_ ? kLargestSmallBesideRange : kLargestSmall);
  }
  // A block does not enter an idle chunk over twice its size if it would hold this much more.
  void set_most_held_idle(std::size_t bytes) { most_held_idle_ = bytes; }
  // Lets any block settle in any chunk from now on.
  void MixSizes() { mixed_ = true; }

  // A block of exactly `size` bytes that is safe on `stream`, or on the host for null. Returns null
  // if there is none. `anywhere` sets aside the rules on which chunk suits which size.
  Block* Allocate(std::size_t size, const Timeline* stream, bool anywhere = false);
  // Joins a run of clean blocks and blocks of `stream` into one of at least `size`, if there is
  // one.
  bool Coalesce(std::size_t size, const Timeline* stream);
  // Its `ready` picks the lists. It allocates nothing if that stream has some.
  void Free(Block* block);
  // Whether the stream has lists, or can have spare ones. That leaves one spare, so that one
  // stream, whose blocks the caller frees without asking, always has lists.
  bool HasListsFor(const Timeline* stream) const;
  void ReserveLists() {
    while (spare_lists_.size() < kSpareLists) spare_lists_.emplace_back();
  }
  std::size_t stream_count() const { return stream_lists_.size(); }

  // `size` is that of the block that the chunk is for.
  void AddChunk(Region chunk, std::size_t size);
  // Takes out idle memory until it has `bytes` or there is no more.
  std::vector<Region> TakeIdle(std::size_t bytes);
  bool HasIdleChunk() const { return !clean_.idle.empty(); }
  // The size of the free block that ends at `address`, if a chunk there would extend it.
  std::size_t FreeBytesBefore(const std::byte* address) const;

  // The distinct points that the streams' blocks wait for.
  std::vector<StreamPoint> Outstanding() const;
  // Cleans the blocks whose points are known to be done. Returns the timelines whose lists it
  // emptied, since dropping one may call CUDA.
  std::vector<std::shared_ptr<Timeline>> Settle();

  std::size_t LargestFreeBlock() const;
  // Returns the chunks, and visits each block of theirs that is not free.
  std::vector<Region> VisitBlocks(FunctionRef<void(const Block*)> visit) const;
  // Whether the records agree with each other, and account for `free_bytes`. For tests.
  bool CheckInvariants(std::size_t free_bytes) const;

  // The largest idle chunk that a large block may enter whatever its size.
  static constexpr std::size_t kSharedChunk = 16 * kMiB;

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

  static constexpr std::size_t kSlab = 64;  // Records are made this many at a time.
  // For streams that free their first block between one allocation and the next.
  static constexpr std::size_t kSpareLists = 8;

  Block* BestFit(const FreeLists& lists, std::size_t size, bool anywhere) const;
  FreeLists& ListsOf(const std::shared_ptr<Timeline>& timeline);
  bool IsWholeChunk(const Block* block) const;
  void Insert(Block* block);
  // Keeps the first `size` bytes in `block` and returns the rest. Neither is in a tree.
  Block* Split(Block* block, std::size_t size);
  void AbsorbNext(Block* block);
  Region IdlePart(const Block* block) const;
  void Cut(Block* block, Region part);
  void AddRecords();
  // Makes sure of the two records that a Cut may need.
  void ReserveRecords();
  Block* NewRecord();
  void Recycle(Block* block);

  const bool one_range_;
  bool mixed_ = false;
  std::size_t most_held_idle_ = SIZE_MAX / 2;
  FreeLists clean_;
  std::list<FreeLists> stream_lists_;
  std::list<FreeLists> spare_lists_;
  Block fence_;  // Follows the last block of the range, and is never free.
  Block* spare_records_ = nullptr;
  std::deque<std::unique_ptr<Block[]>> record_slabs_;
  std::uint32_t random_ = 0x9E3779B9;
};

}  // namespace paddle_lite::memory
