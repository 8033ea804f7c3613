#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "memory/pool/budget.h"
#include "memory/pool/sources.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Which idle memory goes back.
struct IdleRule {
  std::size_t unit = 0;      // Of the CPU's pages, only whole runs of this size. 0 is any page.
  bool only_unused = false;  // Only what is still marked by MarkUnused.
};

// The memory behind one arena's addresses. It knows no blocks, and counts what it takes and returns
// in the budget. Every call needs the slow mutex.
class Mappings {
 public:
  Mappings(Budget& budget, Sources& sources) : budget_(budget), sources_(sources) {}

  std::size_t bytes() const { return bytes_; }
  // The parts of `region` that have no memory, in order.
  std::vector<Region> Gaps(Region region) const;
  bool Covers(Region region) const { return BytesFrom(region, /*unused_too=*/true) == region.size; }
  bool Touches(Region region) const;
  // How much of its start has memory that is not marked as unused.
  std::size_t ReadyBytes(Region region) const { return BytesFrom(region, /*unused_too=*/false); }
  // The chunks, or else the pages and handles.
  std::vector<Region> All(bool chunks) const;
  // What could go back if `free` holds no block, from the top down.
  void VisitIdle(Region free, IdleRule rule, FunctionRef<bool(Region)> visit) const;

  // `gaps`, cut so that each of `blocks` that is large enough gets handles of its own. Both are in
  // order.
  std::vector<Region> CutAround(std::span<const Region> gaps, std::span<const Region> blocks) const;
  // Maps pages at all of `gaps`, or at none.
  bool Map(std::span<const Region> gaps);
  // Null if the system has none.
  std::byte* AddChunk(std::size_t bytes);
  // `part` is from VisitIdle, or on the CPU any whole pages of one that is. False if it stays.
  bool Return(Region part) noexcept;
  void ReturnAll() noexcept;

  // Note [Unused memory]: to learn what stays idle at no cost to the common paths, the pool marks
  // idle memory and lowers the free blocks' `ready_bytes` to match. Taking such a block then goes
  // the slow way, which clears the mark. What is still marked later on was not used in between.
  void MarkUnused(Region part);
  void MarkUsed(Region region) noexcept;

 private:
  // Only the first can go back in parts.
  enum class Kind { kPages, kHandle, kChunk };
  struct Mapping {
    std::size_t size;
    Kind kind;
    bool unused = false;
  };
  using Table = std::map<std::byte*, Mapping>;

  // The first mapping that ends after `address`.
  Table::const_iterator From(std::byte* address) const;
  std::size_t BytesFrom(Region region, bool unused_too) const;
  std::vector<Region> CutIntoHandles(std::span<const Region> gaps) const;
  bool MapOne(Region region, Kind kind);
  // Makes `address` the start of a mapping, if it is inside one that can be split.
  void SplitAt(std::byte* address);
  // Undoes that where both sides are alike.
  void JoinAt(std::byte* address) noexcept;

  Budget& budget_;
  Sources& sources_;
  Table table_;
  std::size_t bytes_ = 0;
};

}  // namespace paddle_lite::memory
