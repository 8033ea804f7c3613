#include "memory/pool/direct_blocks.h"

#include <memory>
#include <utility>

namespace paddle_lite::memory {
namespace {

struct DirectBlock : Block {
  std::shared_ptr<SystemAllocator> source;
};

}  // namespace

Block* DirectBlocks::Allocate(Request& request, const MakeRoom& make_room) {
  auto block = std::make_unique<DirectBlock>();
  block->source = *request.direct;
  block->size = RoundUp(request.size, block->source->granule());
  block->direct = true;
  const auto take = [&](std::size_t bytes) {
    block->ptr = block->source->Allocate(bytes);
    return block->ptr != nullptr;
  };
  if (!budget_.Obtain(request, RefusedBy::kAllocator, block->size, block->size, make_room, take)) {
    return nullptr;
  }
  budget_.NoteReserved(block->region(), /*in_range=*/false);
  block->next = std::exchange(first_, block.get());
  if (block->next != nullptr) block->next->prev = block.get();
  return block.release();
}

void DirectBlocks::Free(Block* block) noexcept {
  const std::unique_ptr<DirectBlock> direct(static_cast<DirectBlock*>(block));
  budget_.NoteReturned(block->region());
  direct->source->Free(block->region());
  if (block->prev != nullptr) {
    block->prev->next = block->next;
  } else {
    first_ = block->next;
  }
  if (block->next != nullptr) block->next->prev = block->prev;
}

void DirectBlocks::ForEach(FunctionRef<void(const Block*)> visit) const {
  for (const Block* block = first_; block != nullptr; block = block->next) visit(block);
}

}  // namespace paddle_lite::memory
