#pragma once

#include <cstddef>
#include <set>
#include <tuple>
#include <vector>

#include "memory/pool/block.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Freed blocks that nobody may have yet, because streams still use them.
class PendingFrees {
 public:
  // From any thread. It neither blocks nor calls CUDA.
  void Add(Block* block) noexcept { added_.Push(block); }

  // The pool makes one of these calls at a time.

  // Drops the uses that are done and offers each block that is new or has lost one to `take`, which
  // says whether it took it, and must take one that has no use left. Its cost goes by those blocks
  // and the streams, not by what still waits.
  void Poll(FunctionRef<bool(Block*)> take);
  // Visits every block, perhaps more than once.
  void ForEach(FunctionRef<void(const Block*)> visit) const;
  // Appends what the blocks left by the last Poll wait for.
  void AppendOutstanding(std::vector<StreamPoint>& points) const;
  // Whether blocks have come since the last Poll.
  bool HasNew() const { return added_.top() != nullptr; }

  // The uses that the last Poll left.
  std::size_t outstanding() const { return waits_.size(); }

 private:
  using Wait = std::tuple<Timeline*, Ticket, Block*>;

  void Unfile(Block* block);
  void OfferUnfiled(FunctionRef<bool(Block*)> take);

  AtomicStack<Block, &Block::link> added_;
  // Blocks that have no entries in `waits_` yet. Each stays here through any call that can throw.
  Block* unfiled_ = nullptr;
  std::set<Wait> waits_;  // One for each use of the other blocks, so each stream's are in order.
};

// Returns when one of `points`, which is not empty, is done.
void WaitForAny(const std::vector<StreamPoint>& points);

}  // namespace paddle_lite::memory
