// Pool's part in a recording. The caches are paused meanwhile, so every block passes through here.
#include <unordered_set>

#include "memory/pool/pool.h"
#include "memory/recording/recorder.h"
#include "platform/error.h"

namespace paddle_lite::memory {

Block* Pool::Record(std::size_t bytes, AllocEffort effort, FunctionRef<Block*()> allocate) {
  if (!recorded_ || lost_to_fork_) return allocate();
  if (!recorder::IsOn()) {
    ApplyDebugFlags();  // The file has failed.
  } else if (!recorder::Knows(place_)) {
    NoteSnapshot();
  }
  try {
    Block* block = allocate();
    if (block != nullptr) {
      recorder::Allocated(place_, {block->ptr, block->size}, bytes, effort == AllocEffort::kTry);
    }
    return block;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kResourceExhausted)
      recorder::Failed(place_, bytes, error.what());
    throw;
  }
}

void Pool::NoteSnapshot() {
  const std::lock_guard slow(slow_mutex_);
  std::unordered_set<const Block*> freed;
  pending_.ForEach([&](const Block* block) { freed.insert(block); });
  recorder::NoteSnapshot(place_, [&] {
    recorder::PoolSnapshot snapshot = {{stats_.limit, limit_origin_}};
    const auto note = [&](const Block* block) {
      if (!freed.contains(block)) snapshot.blocks.push_back({block->ptr, block->size});
    };
    const std::lock_guard lock(lock_);
    snapshot.chunks = buddy_.VisitBlocks(note);
    for (const Block* block = direct_blocks_; block != nullptr; block = block->next) {
      snapshot.chunks.push_back({block->ptr, block->size});
      note(block);
    }
    return snapshot;
  });
}

}  // namespace paddle_lite::memory
