#pragma once

#include <cstddef>

#include "memory/pool/block.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Free blocks by size and then address: a treap threaded through the records. std::set would
// allocate on every free and double the cost of a large allocation.
class FreeTree {
 public:
  bool empty() const { return root_ == nullptr; }

  // The smallest block of at least `size` bytes, the lowest among equals, or null.
  Block* BestFit(std::size_t size) const {
    Block* best = nullptr;
    for (Block* node = root_; node != nullptr;) {
      if (node->size >= size) best = node;
      node = node->size >= size ? node->left : node->right;
    }
    return best;
  }

  void Insert(Block* block) {
    Block** link = &root_;
    while (*link != nullptr && (*link)->priority > block->priority) link = Toward(*link, block);
    Block* rest = *link;
    Block** below = &block->left;
    Block** above = &block->right;
    while (rest != nullptr) {
      Block**& side = Before(rest, block) ? below : above;
      *side = rest;
      side = Toward(rest, block);
      rest = *side;
    }
    *below = *above = nullptr;
    *link = block;
    block->tree = this;
  }

  void Erase(Block* block) {
    Block** link = &root_;
    while (*link != block) link = Toward(*link, block);
    Block* below = block->left;
    Block* above = block->right;
    while (below != nullptr && above != nullptr) {
      Block*& higher = below->priority > above->priority ? below : above;
      *link = higher;
      link = Toward(higher, block);
      higher = *link;
    }
    *link = below != nullptr ? below : above;
    block->tree = nullptr;
  }

  // In ascending order. `visit` may not change the tree.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    Walk(root_, visit);
  }

 private:
  static bool Before(const Block* a, const Block* b) {
    return a->size != b->size ? a->size < b->size : Address(a->ptr) < Address(b->ptr);
  }
  static Block** Toward(Block* node, const Block* key) {
    return Before(key, node) ? &node->left : &node->right;
  }
  template <typename Visit>
  static void Walk(Block* node, const Visit& visit) {
    for (; node != nullptr; node = node->right) {
      Walk(node->left, visit);
      visit(node);
    }
  }

  Block* root_ = nullptr;
};

}  // namespace paddle_lite::memory
