#pragma once

#include "memory/pool/block.h"
#include "memory/pool/budget.h"
#include "memory/pool/request.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Blocks that come straight from a SystemAllocator and go straight back, but count against the
// limit. Every call needs the slow mutex.
class DirectBlocks {
 public:
  explicit DirectBlocks(Budget& budget) : budget_(budget) {}

  // From the request's own source. Null if there is no room.
  Block* Allocate(Request& request, const MakeRoom& make_room);
  void Free(Block* block) noexcept;
  void ForEach(FunctionRef<void(const Block*)> visit) const;

 private:
  Budget& budget_;
  Block* first_ = nullptr;  // Linked by `prev` and `next`.
};

}  // namespace paddle_lite::memory
