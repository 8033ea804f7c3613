#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "platform/internal.h"

namespace paddle_lite::memory {

class FreeTree;
class PoolArena;

// The record of one run of bytes. It lives outside them, since a device's cannot be touched.
// Records of different threads do not share a cache line. One takes two lines, of which a thread
// cache touches the first.
struct alignas(64) Block {
  static constexpr std::uint8_t kUncached = 0xFF;

  std::byte* ptr = nullptr;
  std::size_t size = 0;
  union {
    Block* link = nullptr;  // The next in a thread cache, the pending list or the spare records.
    // While it is in a FreeTree: at least this much of its start can be handed out as it is.
    std::size_t ready_bytes;
  };
  // While it is live or pending: the streams that use it.
  std::vector<StreamPoint> uses;
  PoolArena* arena = nullptr;
  std::uint8_t size_class = kUncached;
  bool direct = false;         // It is one of DirectBlocks.
  bool among_small = false;    // Its range or chunk is for small blocks.
  bool in_chunk = false;       // Otherwise it is in a range.
  std::uint32_t priority = 0;  // In a FreeTree.

  // From its last free until it is freed again: work that may still touch it.
  StreamPoint ready;

  // The buddy allocator's.
  Block* prev = nullptr;  // Neighbours in the range or chunk.
  Block* next = nullptr;
  FreeTree* tree = nullptr;  // Set while it is free.
  Block* left = nullptr;
  Block* right = nullptr;

  std::byte* end() const { return ptr + size; }
  Region region() const { return {ptr, size}; }
  // Whether it is all of its range or chunk.
  bool IsWhole() const { return prev == nullptr && next == nullptr; }
};

}  // namespace paddle_lite::memory
