#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "memory/pool/block.h"

namespace paddle_lite::memory {

// The records of one buddy allocator, made a slab at a time. Not thread-safe.
class BlockRecords {
 public:
  BlockRecords() = default;
  ~BlockRecords();
  BlockRecords(const BlockRecords&) = delete;
  BlockRecords& operator=(const BlockRecords&) = delete;

  // Makes sure of `count` calls of Take, which is at most 64.
  void Reserve(std::size_t count) {
    if (spare_count_ < count) [[unlikely]] {
      AddSlab();
    }
  }
  Block* Take() {
    --spare_count_;
    return std::exchange(spare_, spare_->link);
  }
  void Recycle(Block* block) {
    ++spare_count_;
    block->link = std::exchange(spare_, block);
  }

  // Frees the slabs that hold no record in use.
  void Shrink();

 private:
  void AddSlab();

  Block* spare_ = nullptr;
  std::size_t spare_count_ = 0;
  std::size_t count_ = 0;
  std::vector<std::span<Block>> slabs_;
  std::uint32_t random_ = 0x9E3779B9;
};

}  // namespace paddle_lite::memory
