#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "memory/pool/block.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Free blocks by size and then address. Each eighth of a doubling has a bin, which as a rule holds
// a block or two, so a search takes few unpredictable branches. A bin is a treap threaded through
// the records: std::set would allocate on every free.
class FreeTree {
 public:
  bool empty() const { return filled_words_ == 0; }

  // These return null if there is no such block.

  // The smallest block of at least `size` bytes, the lowest among equals.
  Block* BestFit(std::size_t size) const { return FirstFrom({size, 0}); }
  Block* After(const Block* block) const {
    return FirstFrom({block->size, Address(block->ptr) + 1});
  }
  Block* Largest() const { return empty() ? nullptr : LastBelow({SIZE_MAX, 0}); }
  Block* Before(const Block* block) const { return LastBelow(KeyOf(block)); }

  void Insert(Block* block) {
    const std::size_t bin = BinOf(block->size);
    const Key key = KeyOf(block);
    Block** link = &roots_[bin];
    while (*link != nullptr && (*link)->priority > block->priority) link = Toward(*link, key);
    Block* rest = *link;
    Block** below = &block->left;
    Block** above = &block->right;
    while (rest != nullptr) {
      Block**& side = KeyOf(rest) < key ? below : above;
      *side = rest;
      side = Toward(rest, key);
      rest = *side;
    }
    *below = *above = nullptr;
    *link = block;
    block->tree = this;
    filled_[bin / 64] |= Bit(bin);
    filled_words_ |= Bit(bin / 64);
  }

  void Erase(Block* block) {
    const std::size_t bin = BinOf(block->size);
    Block** link = &roots_[bin];
    while (*link != block) link = Toward(*link, KeyOf(block));
    Block* below = block->left;
    Block* above = block->right;
    while (below != nullptr && above != nullptr) {
      Block*& higher = below->priority > above->priority ? below : above;
      *link = higher;
      link = Toward(higher, KeyOf(block));
      higher = *link;
    }
    *link = below != nullptr ? below : above;
    block->tree = nullptr;
    filled_[bin / 64] &= ~(Bit(bin) * (roots_[bin] == nullptr));
    filled_words_ &= ~(Bit(bin / 64) * (filled_[bin / 64] == 0));
  }

  // In ascending order. `visit` may not change the tree.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    for (std::size_t bin = FilledFrom(0); bin < kBins; bin = FilledFrom(bin + 1)) {
      Walk(roots_[bin], visit);
    }
  }

 private:
  struct Key {
    std::size_t size;
    std::uintptr_t address;

    bool operator<(Key other) const {
      return size != other.size ? size < other.size : address < other.address;
    }
  };

  static constexpr std::size_t kBins = 5 * 64 - 1;  // From 64 bytes to 64 TiB.

  static Key KeyOf(const Block* block) { return {block->size, Address(block->ptr)}; }
  static std::uint64_t Bit(std::size_t index) { return std::uint64_t{1} << index % 64; }
  static std::size_t BinOf(std::size_t size) {
    size = std::max<std::size_t>(size, 64);
    const std::size_t shift = std::bit_width(size) - 4;
    return std::min(8 * (shift - 4) + (size >> shift), kBins - 1);
  }
  static Block** Toward(Block* node, Key key) {
    return key < KeyOf(node) ? &node->left : &node->right;
  }

  // The first bin from `bin` on that has a block, or kBins.
  std::size_t FilledFrom(std::size_t bin) const {
    const std::uint64_t near = filled_[bin / 64] & -Bit(bin);
    if (near != 0) return bin / 64 * 64 + std::countr_zero(near);
    const std::uint64_t words = filled_words_ & -Bit(bin / 64 + 1);
    if (words == 0) return kBins;
    const std::size_t word = std::countr_zero(words);
    return word * 64 + std::countr_zero(filled_[word]);
  }

  Block* FirstFrom(Key key) const {
    for (std::size_t bin = FilledFrom(BinOf(key.size)); bin < kBins; bin = FilledFrom(bin + 1)) {
      Block* first = nullptr;
      for (Block* node = roots_[bin]; node != nullptr;) {
        const bool too_low = KeyOf(node) < key;
        if (!too_low) first = node;
        node = too_low ? node->right : node->left;
      }
      if (first != nullptr) return first;
    }
    return nullptr;
  }

  Block* LastBelow(Key key) const {
    Block* last = nullptr;
    for (std::size_t end = BinOf(key.size) + 1; end > 0 && last == nullptr; --end) {
      while (end > 64 && filled_[(end - 1) / 64] == 0) end = (end - 1) / 64 * 64;
      for (Block* node = roots_[end - 1]; node != nullptr;) {
        const bool below = KeyOf(node) < key;
        if (below) last = node;
        node = below ? node->right : node->left;
      }
    }
    return last;
  }

  template <typename Visit>
  static void Walk(Block* node, const Visit& visit) {
    for (; node != nullptr; node = node->right) {
      Walk(node->left, visit);
      visit(node);
    }
  }

  std::uint64_t filled_words_ = 0;            // A bit for each of these that is not 0,
  std::array<std::uint64_t, 5> filled_ = {};  // which have a bit for each bin with a block.
  std::array<Block*, kBins> roots_ = {};
};

}  // namespace paddle_lite::memory
