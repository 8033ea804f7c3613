// How an arena gives memory back.
#include <algorithm>
#include <mutex>
#include <utility>

#include "memory/pool/pool_arena.h"

namespace paddle_lite::memory {

std::size_t PoolArena::ReleaseIdle(std::size_t bytes, IdleRule rule) {
  struct Idle {
    Block* block;
    std::vector<Region> parts;
  };
  if (IsKept()) return 0;
  constexpr std::size_t kShortSearch = 256;
  const bool on_cpu = is_cpu_place(budget_.place());
  const bool everything = bytes == SIZE_MAX && !rule.only_unused;
  const std::size_t least = on_cpu ? std::max(rule.unit, PageSize()) : kHugePage;
  std::vector<Idle> idle;
  std::size_t found = 0;
  std::size_t passed_over = 0;
  std::unique_lock lock(budget_.lock);
  buddy_.VisitIdle(bytes, least, [&](Block* block) {
    std::vector<Region> parts;
    mappings_.VisitIdle(block->region(), rule, [&](Region part) {
      // Blocks are taken from the bottom, so that is what stays.
      if (on_cpu && found < bytes && part.size > bytes - found) {
        const std::uintptr_t start = RoundDown(Address(part.end()) - (bytes - found), kHugePage);
        part = part.Overlap(Region::Between(start, Address(part.end())));
      }
      parts.push_back(part);
      found += part.size;
      return found < bytes;
    });
    if (!parts.empty() || (everything && block->IsWhole())) {
      idle.push_back({block, std::move(parts)});
    } else {
      ++passed_over;
    }
    // The next search would pass over the same holes, so a long one takes as many more.
    return found < bytes || idle.size() + kShortSearch < passed_over;
  });
  // No other thread may take them meanwhile.
  for (const Idle& each : idle) BuddyAllocator::Withdraw(each.block);
  lock.unlock();

  const std::size_t before = budget_.reserved();
  for (const Idle& each : idle) {
    for (const Region part : each.parts) mappings_.Return(part);
    PutBackOrRemove(each.block, everything);
  }
  return before - budget_.reserved();
}

bool PoolArena::ShrinkTo(std::size_t bytes) {
  // Breaking up huge pages comes last.
  for (const IdleRule rule : {IdleRule{.unit = kHugePage}, IdleRule{}}) {
    if (mappings_.bytes() > bytes) ReleaseIdle(mappings_.bytes() - bytes, rule);
  }
  return mappings_.bytes() <= bytes;
}

void PoolArena::PutBackOrRemove(Block* block, bool range_too) noexcept {
  const Region region = block->region();
  std::unique_lock lock(budget_.lock);
  const bool is_range = !block->in_chunk;
  if (!block->IsWhole() || (is_range && !range_too) || mappings_.Touches(region)) {
    return buddy_.Free(block, mappings_.ReadyBytes(region));
  }
  if (is_range && block->among_small) {
    has_small_range_ = buddy_.rules.small_go_among_large = false;
  }
  buddy_.Remove(block);
  lock.unlock();
  if (is_range) sources_.pages()->Release(region);
}

void PoolArena::MarkIdleAsUnused() {
  std::vector<Region> parts;
  const std::lock_guard lock(budget_.lock);
  buddy_.VisitIdle(SIZE_MAX, kHugePage, [&](Block* block) {
    parts.clear();
    mappings_.VisitIdle(block->region(), {.unit = kHugePage}, [&](Region part) {
      parts.push_back(part);
      return true;
    });
    if (parts.empty()) return true;
    block->ready_bytes = std::min<std::size_t>(block->ready_bytes, parts.back().ptr - block->ptr);
    for (const Region part : parts) mappings_.MarkUnused(part);
    return true;
  });
}

bool PoolArena::MayHaveShrunk() {
  const std::lock_guard lock(budget_.lock);
  return std::exchange(taken_when_asked_, taken_bytes_) != taken_bytes_ || taken_bytes_ == 0;
}

bool PoolArena::IsEmpty() {
  const std::lock_guard lock(budget_.lock);
  return buddy_.empty();
}

std::vector<Region> PoolArena::LiveRuns() {
  std::vector<Region> runs;
  const std::lock_guard lock(budget_.lock);
  buddy_.VisitTaken([&](const Block* block) {
    if (block->prev != nullptr && block->prev->tree == nullptr) {
      runs.back().size += block->size;
    } else {
      runs.push_back(block->region());
    }
  });
  return runs;
}

void PoolArena::UnmapAll() noexcept {
  {
    const std::lock_guard lock(budget_.lock);
    if (!unmapped_) budget_.TakeBack(taken_bytes_);
    unmapped_ = true;
    buddy_.VisitFree([](Block* block) { block->ready_bytes = 0; });
  }
  mappings_.ReturnAll();
}

}  // namespace paddle_lite::memory
