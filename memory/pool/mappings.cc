#include "memory/pool/mappings.h"

#include <algorithm>
#include <iterator>
#include <new>
#include <set>

#include "memory/pool/sizing.h"

namespace paddle_lite::memory {

Mappings::Table::const_iterator Mappings::From(std::byte* address) const {
  const auto after = table_.upper_bound(address);
  if (after == table_.begin()) return after;
  const auto before = std::prev(after);
  return before->first + before->second.size > address ? before : after;
}

std::vector<Region> Mappings::Gaps(Region region) const {
  std::vector<Region> gaps;
  std::byte* at = region.ptr;
  for (auto next = From(at); next != table_.end() && next->first < region.end(); ++next) {
    if (next->first > at) gaps.push_back(Region::Between(Address(at), Address(next->first)));
    at = next->first + next->second.size;
  }
  if (at < region.end()) gaps.push_back(Region::Between(Address(at), Address(region.end())));
  return gaps;
}

bool Mappings::Touches(Region region) const {
  const auto next = From(region.ptr);
  return next != table_.end() && next->first < region.end();
}

std::size_t Mappings::BytesFrom(Region region, bool unused_too) const {
  std::byte* at = region.ptr;
  for (auto next = From(at); next != table_.end() && at < region.end(); ++next) {
    if (next->first > at || (next->second.unused && !unused_too)) break;
    at = next->first + next->second.size;
  }
  return std::min<std::size_t>(at - region.ptr, region.size);
}

std::vector<Region> Mappings::All(bool chunks) const {
  std::vector<Region> regions;
  for (const auto& [start, mapping] : table_) {
    if (chunks == (mapping.kind == Kind::kChunk)) regions.push_back({start, mapping.size});
  }
  return regions;
}

void Mappings::VisitIdle(Region free, IdleRule rule, FunctionRef<bool(Region)> visit) const {
  for (auto next = std::make_reverse_iterator(table_.lower_bound(free.end()));
       next != table_.rend(); ++next) {
    const auto& [start, mapping] = *next;
    Region part = {start, mapping.size};
    if (part.end() <= free.ptr) return;
    if (rule.only_unused && !mapping.unused) continue;
    if (mapping.kind == Kind::kPages) {
      part = part.Overlap(free.Within(std::max(rule.unit, PageSize())));
    }
    if (part.size > 0 && free.Covers(part) && !visit(part)) return;
  }
}

std::vector<Region> Mappings::CutAround(std::span<const Region> gaps,
                                        std::span<const Region> blocks) const {
  const std::size_t granule = sources_.pages()->granule();
  std::set<std::byte*> cuts;
  for (const Region block : blocks) {
    if (block.size < kLeastWithOwnHandles || !is_gpu_place(budget_.place())) continue;
    const Region outer = block.Around(granule);
    const Region inner = block.Within(granule);
    cuts.insert({outer.ptr, inner.ptr, inner.end(), outer.end()});
  }
  std::vector<Region> parts;
  for (const Region gap : gaps) {
    std::byte* at = gap.ptr;
    for (auto cut = cuts.upper_bound(at); cut != cuts.end() && *cut < gap.end(); at = *cut++) {
      parts.push_back(Region::Between(Address(at), Address(*cut)));
    }
    parts.push_back(Region::Between(Address(at), Address(gap.end())));
  }
  return parts;
}

std::vector<Region> Mappings::CutIntoHandles(std::span<const Region> gaps) const {
  const PageSource& pages = *sources_.pages();
  const std::size_t granule = pages.granule();
  const std::size_t usual = HandleBytes(std::min(budget_.limit(), pages.capacity()), granule);
  std::vector<Region> handles;
  for (Region rest : gaps) {
    for (std::size_t left = std::max<std::size_t>(1, rest.size / usual); left > 0; --left) {
      const std::size_t size = RoundDown(rest.size / left, granule);
      handles.push_back({rest.ptr, size});
      rest = {rest.ptr + size, rest.size - size};
    }
  }
  return handles;
}

bool Mappings::Map(std::span<const Region> gaps) {
  const Kind kind = is_gpu_place(budget_.place()) ? Kind::kHandle : Kind::kPages;
  const std::vector<Region> parts =
      kind == Kind::kHandle ? CutIntoHandles(gaps) : std::vector(gaps.begin(), gaps.end());
  std::size_t mapped = 0;
  const auto undo = [&] {
    while (mapped > 0) Return(parts[--mapped]);
  };
  try {
    while (mapped < parts.size() && MapOne(parts[mapped], kind)) ++mapped;
  } catch (...) {
    undo();
    throw;
  }
  if (mapped < parts.size()) {
    undo();
    return false;
  }
  for (const Region gap : gaps) {
    JoinAt(gap.end());
    JoinAt(gap.ptr);
  }
  return true;
}

bool Mappings::MapOne(Region region, Kind kind) {
  // Made first, so that nothing can throw once the memory is ours.
  auto entry = table_.extract(table_.emplace(region.ptr, Mapping{region.size, kind}).first);
  if (!sources_.pages()->Map(region)) return false;
  table_.insert(std::move(entry));
  bytes_ += region.size;
  budget_.NoteReserved(region, /*in_range=*/true);
  return true;
}

std::byte* Mappings::AddChunk(std::size_t bytes) {
  auto entry = table_.extract(table_.emplace(nullptr, Mapping{bytes, Kind::kChunk}).first);
  std::byte* start = sources_.chunks()->Allocate(bytes);
  if (start == nullptr) return nullptr;
  entry.key() = start;
  table_.insert(std::move(entry));
  bytes_ += bytes;
  budget_.NoteReserved({start, bytes}, /*in_range=*/false);
  return start;
}

bool Mappings::Return(Region part) noexcept {
  try {
    SplitAt(part.ptr);
    SplitAt(part.end());
  } catch (const std::bad_alloc&) {
    return false;
  }
  const auto entry = table_.find(part.ptr);
  const bool chunk = entry->second.kind == Kind::kChunk;
  if (!chunk && !sources_.pages()->Unmap(part)) return false;
  bytes_ -= part.size;
  budget_.NoteReturned(part);
  if (chunk) sources_.chunks()->Free(part);
  table_.erase(entry);
  return true;
}

void Mappings::ReturnAll() noexcept {
  for (auto next = table_.begin(); next != table_.end();) {
    const auto& [start, mapping] = *next++;
    Return({start, mapping.size});
  }
}

void Mappings::MarkUnused(Region part) {
  SplitAt(part.ptr);
  SplitAt(part.end());
  table_.at(part.ptr).unused = true;
  JoinAt(part.end());
  JoinAt(part.ptr);
}

void Mappings::MarkUsed(Region region) noexcept {
  if (ReadyBytes(region) == region.size) return;
  // A chunk's neighbours are not its pages.
  const Region marked =
      From(region.ptr)->second.kind == Kind::kPages ? region.Around(kHugePage) : region;
  try {
    SplitAt(marked.ptr);
    SplitAt(marked.end());
  } catch (const std::bad_alloc&) {
    // More than was used then stays.
  }
  for (auto next = From(marked.ptr); next != table_.end() && next->first < marked.end(); ++next) {
    table_.find(next->first)->second.unused = false;
  }
  JoinAt(marked.end());
  JoinAt(marked.ptr);
}

void Mappings::SplitAt(std::byte* address) {
  const auto around = From(address);
  if (around == table_.end() || around->first >= address || around->second.kind != Kind::kPages) {
    return;
  }
  Mapping& head = table_.find(around->first)->second;
  const std::size_t size = address - around->first;
  table_.emplace(address, Mapping{head.size - size, head.kind, head.unused});
  head.size = size;
}

void Mappings::JoinAt(std::byte* address) noexcept {
  const auto after = table_.find(address);
  if (after == table_.end() || after == table_.begin()) return;
  auto& [start, before] = *std::prev(after);
  if (start + before.size != address || before.kind != Kind::kPages ||
      before.unused != after->second.unused) {
    return;
  }
  before.size += after->second.size;
  table_.erase(after);
}

}  // namespace paddle_lite::memory
