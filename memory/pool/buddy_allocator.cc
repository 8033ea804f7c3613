#include "memory/pool/buddy_allocator.h"

#include <algorithm>
#include <new>
#include <span>
#include <tuple>
#include <unordered_set>
#include <utility>

namespace paddle_lite::memory {
namespace {

// A block enters an idle chunk of at most this many times its size.
constexpr std::size_t kMostSlack = 8;

Block* Smaller(Block* a, Block* b) {
  return a == nullptr || (b != nullptr && b->size < a->size) ? b : a;
}

bool IsFreeIn(const Block* block, const Timeline* stream) {
  return block != nullptr && block->tree != nullptr && block->ready.timeline.get() == stream;
}

bool CanMerge(const Block* block, const Block* neighbour) {
  return IsFreeIn(neighbour, block->ready.timeline.get());
}

}  // namespace

void BuddyAllocator::AddRecords() {
  Block* slab = record_slabs_.emplace_back(std::make_unique<Block[]>(kSlab)).get();
  for (Block* block = slab; block != slab + kSlab; ++block) {
    random_ ^= random_ << 13;
    random_ ^= random_ >> 17;
    random_ ^= random_ << 5;
    block->priority = random_;
    block->link = std::exchange(spare_records_, block);
  }
}

inline Block* BuddyAllocator::NewRecord() {
  if (spare_records_ == nullptr) [[unlikely]] {
    AddRecords();
  }
  return std::exchange(spare_records_, spare_records_->link);
}

inline void BuddyAllocator::Recycle(Block* block) {
  block->link = std::exchange(spare_records_, block);
}

inline Block* BuddyAllocator::BestFit(const FreeLists& lists, std::size_t size,
                                      bool anywhere) const {
  const bool small = IsSmall(size);
  if (one_range_ && !small && !anywhere) return lists.large.BestFit(size);
  Block* idle = lists.idle.BestFit(size);
  if (mixed_ || anywhere) {
    return Smaller(Smaller(lists.small.BestFit(size), lists.large.BestFit(size)), idle);
  }
  const std::size_t slack = std::min(size * kMostSlack, std::max(2 * size, size + most_held_idle_));
  const std::size_t most = small ? kHugePage : std::max(kSharedChunk, slack);
  if (idle != nullptr && idle->size > most) idle = nullptr;
  return Smaller((small ? lists.small : lists.large).BestFit(size), idle);
}

inline bool BuddyAllocator::IsWholeChunk(const Block* block) const {
  return (!one_range_ || block->in_small_chunk) && block->prev == nullptr && block->next == nullptr;
}

inline void BuddyAllocator::Insert(Block* block) {
  FreeLists& lists = block->ready.timeline == nullptr ? clean_ : ListsOf(block->ready.timeline);
  FreeTree& split = block->in_small_chunk ? lists.small : lists.large;
  FreeTree& tree = IsWholeChunk(block) ? lists.idle : split;
  tree.Insert(block);
}

inline Block* BuddyAllocator::Split(Block* block, std::size_t size) {
  Block* rest = NewRecord();
  rest->ptr = block->ptr + size;
  rest->size = block->size - size;
  rest->in_small_chunk = block->in_small_chunk;
  if (block->ready.timeline != nullptr) rest->ready = block->ready;
  rest->prev = block;
  rest->next = block->next;
  if (rest->next != nullptr) rest->next->prev = rest;
  block->next = rest;
  block->size = size;
  return rest;
}

inline void BuddyAllocator::AbsorbNext(Block* block) {
  Block* next = block->next;
  if (next->ready.timeline != nullptr) {
    if (block->ready.timeline == nullptr || next->ready.ticket > block->ready.ticket) {
      block->ready = next->ready;
    }
    next->ready = {};
  }
  block->size += next->size;
  block->next = next->next;
  if (block->next != nullptr) block->next->prev = block;
  Recycle(next);
}

Block* BuddyAllocator::Allocate(std::size_t size, const Timeline* stream, bool anywhere) {
  Block* block = BestFit(clean_, size, anywhere);
  if (stream != nullptr) {
    ReserveLists();
    for (const FreeLists& lists : stream_lists_) {
      if (lists.timeline.get() == stream) block = Smaller(BestFit(lists, size, anywhere), block);
    }
  }
  if (block == nullptr) return nullptr;
  if (spare_records_ == nullptr) AddRecords();  // Throws before anything has changed.
  block->tree->Erase(block);
  if (!one_range_ && IsWholeChunk(block)) {
    block->in_small_chunk = !mixed_ && IsSmall(size) && block->size <= kHugePage;
  }
  if (block->size > size) Insert(Split(block, size));
  return block;
}

void BuddyAllocator::Free(Block* block) {
  while (CanMerge(block, block->next)) {
    block->next->tree->Erase(block->next);
    AbsorbNext(block);
  }
  while (CanMerge(block, block->prev)) {
    block = block->prev;
    block->tree->Erase(block);
    AbsorbNext(block);
  }
  Insert(block);
}

bool BuddyAllocator::Coalesce(std::size_t size, const Timeline* stream) {
  const auto usable = [&](const Block* block) {
    return IsFreeIn(block, stream) || IsFreeIn(block, nullptr);
  };
  Block* first = nullptr;
  std::size_t best = SIZE_MAX;
  for (const FreeLists& lists : stream_lists_) {
    if (lists.timeline.get() != stream) continue;
    lists.ForEach([&](Block* block) {
      if (usable(block->prev) && usable(block->prev->prev)) return;  // Not the first of its run.
      Block* start = usable(block->prev) ? block->prev : block;
      std::size_t total = 0;
      for (const Block* part = start; usable(part); part = part->next) total += part->size;
      if (total < size || total >= best || !usable(start->next)) return;
      first = start;
      best = total;
    });
  }
  if (first == nullptr) return false;
  first->tree->Erase(first);
  do {
    first->next->tree->Erase(first->next);
    AbsorbNext(first);
  } while (first->size < size || CanMerge(first, first->next));
  Insert(first);
  return true;
}

void BuddyAllocator::AddChunk(Region chunk, std::size_t size) {
  Block* block = NewRecord();
  block->ptr = chunk.ptr;
  block->size = chunk.size;
  block->in_small_chunk = IsSmall(size);
  block->prev = block->next = nullptr;
  if (one_range_ && !block->in_small_chunk) {
    Block* last = std::exchange(fence_.prev, block);
    block->next = &fence_;
    if (last != nullptr && last->end() == chunk.ptr) block->prev = last;
    if (last != nullptr) last->next = block->prev == nullptr ? nullptr : block;
  }
  Free(block);
}

std::vector<Region> BuddyAllocator::TakeIdle(std::size_t bytes) {
  std::vector<std::pair<Block*, Region>> idle;
  const auto note = [&](Block* block) {
    const Region part = IdlePart(block);
    if (part.size > 0) idle.emplace_back(block, part);
  };
  clean_.idle.ForEach(note);
  if (one_range_) clean_.large.ForEach(note);
  // The smallest piece that is enough, or else the largest ones.
  const auto enough = std::find_if(idle.begin(), idle.end(),
                                   [&](const auto& piece) { return piece.second.size >= bytes; });
  if (enough != idle.end()) std::swap(*enough, idle.back());
  std::vector<Region> taken;
  taken.reserve(idle.size());
  for (std::size_t total = 0; total < bytes && !idle.empty(); idle.pop_back()) {
    const auto [block, part] = idle.back();
    try {
      ReserveRecords();
    } catch (const std::bad_alloc&) {
      if (taken.empty()) throw;
      break;  // The caller has to hear of what is already out.
    }
    Cut(block, part);
    taken.push_back(part);
    total += part.size;
  }
  return taken;
}

std::size_t BuddyAllocator::FreeBytesBefore(const std::byte* address) const {
  const Block* last = fence_.prev;
  return last != nullptr && last->tree == &clean_.large && last->end() == address ? last->size : 0;
}

std::vector<StreamPoint> BuddyAllocator::Outstanding() const {
  std::vector<StreamPoint> points;
  for (const FreeLists& lists : stream_lists_) {
    std::vector<Ticket> tickets;
    lists.ForEach([&](const Block* block) { tickets.push_back(block->ready.ticket); });
    std::sort(tickets.begin(), tickets.end());
    tickets.erase(std::unique(tickets.begin(), tickets.end()), tickets.end());
    for (const Ticket ticket : tickets) points.push_back({lists.timeline, ticket});
  }
  return points;
}

std::vector<std::shared_ptr<Timeline>> BuddyAllocator::Settle() {
  ReserveLists();
  std::vector<std::shared_ptr<Timeline>> closed;
  closed.reserve(stream_lists_.size());
  std::vector<Block*> done;
  for (const FreeLists& lists : stream_lists_) {
    lists.ForEach([&](Block* block) {
      if (block->ready.KnownDone()) done.push_back(block);
    });
  }
  // All leave their trees first, so that none is merged away before its turn.
  for (Block* block : done) block->tree->Erase(block);
  for (Block* block : done) {
    block->ready = {};
    Free(block);
  }
  stream_lists_.remove_if([&](const FreeLists& lists) {
    if (!lists.small.empty() || !lists.large.empty() || !lists.idle.empty()) return false;
    closed.push_back(lists.timeline);
    return true;
  });
  return closed;
}

std::size_t BuddyAllocator::LargestFreeBlock() const {
  std::size_t largest = 0;
  const auto visit = [&](const Block* block) { largest = std::max(largest, block->size); };
  clean_.ForEach(visit);
  for (const FreeLists& lists : stream_lists_) lists.ForEach(visit);
  return largest;
}

std::vector<Region> BuddyAllocator::VisitBlocks(FunctionRef<void(const Block*)> visit) const {
  std::unordered_set<const Block*> spare;
  for (const Block* block = spare_records_; block != nullptr; block = block->link)
    spare.insert(block);
  std::vector<Region> chunks;
  for (const std::unique_ptr<Block[]>& slab : record_slabs_) {
    for (const Block& first : std::span(slab.get(), kSlab)) {
      if (first.prev != nullptr || spare.contains(&first)) continue;
      Region& chunk = chunks.emplace_back(Region{first.ptr, 0});
      for (const Block* block = &first; block != nullptr && block != &fence_; block = block->next) {
        chunk.size += block->size;
        if (block->tree == nullptr) visit(block);
      }
    }
  }
  return chunks;
}

bool BuddyAllocator::CheckInvariants(std::size_t free_bytes) const {
  bool sound = true;
  const auto check = [&](const FreeLists& lists) {
    lists.ForEach([&](const Block* block) {
      const Block* next = block->next;
      free_bytes -= block->size;
      sound = sound && block->size > 0 && block->ready.timeline == lists.timeline &&
              block->tree->BestFit(block->size)->size == block->size && !CanMerge(block, next) &&
              (block->prev == nullptr || block->prev->end() == block->ptr) &&
              (next == nullptr || next->prev == block);
    });
  };
  check(clean_);
  for (const FreeLists& lists : stream_lists_) check(lists);
  return sound && free_bytes == 0;
}

BuddyAllocator::FreeLists& BuddyAllocator::ListsOf(const std::shared_ptr<Timeline>& timeline) {
  for (FreeLists& lists : stream_lists_) {
    if (lists.timeline == timeline) return lists;
  }
  if (spare_lists_.empty()) spare_lists_.emplace_back();
  stream_lists_.splice(stream_lists_.end(), spare_lists_, spare_lists_.begin());
  stream_lists_.back().timeline = timeline;
  return stream_lists_.back();
}

bool BuddyAllocator::HasListsFor(const Timeline* stream) const {
  return stream == nullptr || spare_lists_.size() > 1 ||
         std::any_of(stream_lists_.begin(), stream_lists_.end(),
                     [&](const FreeLists& lists) { return lists.timeline.get() == stream; });
}

void BuddyAllocator::ReserveRecords() {
  if (spare_records_ == nullptr || spare_records_->link == nullptr) AddRecords();
}

Region BuddyAllocator::IdlePart(const Block* block) const {
  const bool last = block->next == nullptr || block->next == &fence_;
  const std::uintptr_t start = Address(block->ptr);
  const std::uintptr_t begin = block->prev == nullptr ? start : RoundUp(start, kHugePage);
  const std::uintptr_t end = last ? start + block->size : RoundDown(start + block->size, kHugePage);
  return begin < end ? Region{block->ptr + (begin - start), end - begin} : Region{};
}

void BuddyAllocator::Cut(Block* block, Region part) {
  block->tree->Erase(block);
  if (part.ptr != block->ptr) {
    Block* head = std::exchange(block, Split(block, part.ptr - block->ptr));
    Insert(head);
  }
  if (part.size != block->size) Insert(Split(block, part.size));
  if (block->prev != nullptr) block->prev->next = nullptr;
  if (block->next != nullptr) block->next->prev = nullptr;
  Recycle(block);
}

}  // namespace paddle_lite::memory
