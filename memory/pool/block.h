#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "platform/internal.h"

namespace paddle_lite::memory {

class FreeTree;
class Pool;
class SystemAllocator;

// The record of one run of bytes. It lives outside them, since a device's cannot be touched.
// Records of different threads do not share a cache line. One takes two lines, of which a thread
// cache touches the first.
struct alignas(64) Block {
  static constexpr std::uint8_t kUncached = 0xFF;

  std::byte* ptr = nullptr;
  std::size_t size = 0;
  Block* link = nullptr;  // The next in a thread cache, the pending list or the spare records.
  // While it is live or pending: the streams that use it.
  std::vector<StreamPoint> uses;
  Pool* pool = nullptr;
  std::uint8_t slot = 0;  // The pool's index.
  std::uint8_t size_class = kUncached;
  bool direct = false;  // It is a DirectBlock.
  bool in_small_chunk = false;
  std::uint32_t priority = 0;  // In a FreeTree.

  // From its last free until it is freed again: work that may still touch it.
  StreamPoint ready;

  // The buddy allocator's.
  Block* prev = nullptr;  // Neighbours in the chunk.
  Block* next = nullptr;
  FreeTree* tree = nullptr;  // Set while it is free.
  Block* left = nullptr;
  Block* right = nullptr;

  std::byte* end() const { return ptr + size; }
};

// One that bypassed the buddy allocator.
struct DirectBlock : Block {
  std::shared_ptr<SystemAllocator> source;
};

}  // namespace paddle_lite::memory
