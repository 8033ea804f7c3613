#include "memory/pool/buddy_allocator.h"

#include <algorithm>
#include <utility>

namespace paddle_lite::memory {
namespace {

// A block enters an idle chunk of at most this many times its size.
constexpr std::size_t kMostSlack = 8;
// So that a request costs no more in a pool with very many holes.
constexpr int kMostCandidates = 4096;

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

inline const BuddyAllocator::FreeLists* BuddyAllocator::FindLists(const Timeline* stream) const {
  for (const FreeLists& lists : stream_lists_) {
    if (lists.timeline.get() == stream) return &lists;
  }
  return nullptr;
}

inline Block* BuddyAllocator::BestIdleChunk(const FreeLists& lists, std::size_t size) const {
  Block* idle = lists.idle.empty() ? nullptr : lists.idle.BestFit(size);
  if (idle == nullptr) return nullptr;
  if (IsSmall(size)) return idle->among_small || idle->size <= kHugePage ? idle : nullptr;
  const std::size_t slack =
      std::min(size * kMostSlack, std::max(2 * size, size + rules.most_held_idle));
  return rules.large_enter_any_chunk || idle->size <= std::max(kSharedChunk, slack) ? idle
                                                                                    : nullptr;
}

inline Block* BuddyAllocator::BestFitIn(const FreeLists& lists, std::size_t size) const {
  const bool small = IsSmall(size);
  Block* best = (small ? lists.small : lists.large).BestFit(size);
  if (best == nullptr && small && rules.small_go_among_large) best = lists.large.BestFit(size);
  return Smaller(best, BestIdleChunk(lists, size));
}

inline void BuddyAllocator::Insert(Block* block) {
  FreeLists& lists = block->ready.timeline == nullptr ? clean_ : ListsOf(block->ready.timeline);
  FreeTree& split = block->among_small ? lists.small : lists.large;
  FreeTree& tree = block->in_chunk && block->IsWhole() ? lists.idle : split;
  tree.Insert(block);
}

inline Block* BuddyAllocator::Split(Block* block, std::size_t size) {
  Block* rest = records_.Take();
  rest->ptr = block->ptr + size;
  rest->size = block->size - size;
  rest->ready_bytes = block->ready_bytes - std::min(block->ready_bytes, size);
  rest->among_small = block->among_small;
  rest->in_chunk = block->in_chunk;
  if (block->ready.timeline != nullptr) rest->ready = block->ready;
  rest->prev = block;
  rest->next = block->next;
  if (rest->next != nullptr) rest->next->prev = rest;
  block->next = rest;
  block->size = size;
  block->ready_bytes -= rest->ready_bytes;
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
  if (block->ready_bytes == block->size) block->ready_bytes += next->ready_bytes;
  block->size += next->size;
  block->next = next->next;
  if (block->next != nullptr) block->next->prev = block;
  records_.Recycle(next);
}

Block* BuddyAllocator::BestFit(std::size_t size, const Timeline* stream) const {
  Block* clean = BestFitIn(clean_, size);
  const FreeLists* lists = stream == nullptr ? nullptr : FindLists(stream);
  if (lists == nullptr) return clean;
  // To its own stream a block is as good as merged with the clean one after it.
  Block* own = BestFitIn(*lists, size);
  if (own != nullptr && IsFreeIn(own->next, nullptr) && IsEndOfRange(own->next)) {
    if (Block* hole = own->tree->After(own)) {
      own = hole;
    } else if (clean != nullptr) {
      own = nullptr;
    }
  }
  Block* best = Smaller(own, clean);
  return best != nullptr && best == clean && IsFreeIn(best->prev, stream) ? best->prev : best;
}

Block* BuddyAllocator::BestRun(std::size_t size, const Timeline* stream) const {
  const FreeLists* lists = FindLists(stream);
  if (lists == nullptr) return nullptr;
  const auto usable = [&](const Block* block) {
    return IsFreeIn(block, stream) || IsFreeIn(block, nullptr);
  };
  Block* first = nullptr;
  std::size_t best = SIZE_MAX;
  const FreeTree& tree = IsSmall(size) ? lists->small : lists->large;
  int left = kMostCandidates;
  for (Block* block = tree.Largest(); block != nullptr && left-- > 0; block = tree.Before(block)) {
    if (usable(block->prev) && usable(block->prev->prev)) continue;  // Not the first of its run.
    Block* start = usable(block->prev) ? block->prev : block;
    std::size_t total = 0;
    for (const Block* part = start; usable(part); part = part->next) total += part->size;
    if (total < size || total >= best || !usable(start->next)) continue;
    first = start;
    best = total;
  }
  return first;
}

Block* BuddyAllocator::FindIf(std::size_t size, const Timeline* stream, bool anywhere,
                              FunctionRef<bool(const Block*)> suitable) const {
  Block* best = nullptr;
  const auto search = [&](const FreeTree& tree) {
    Block* block = tree.BestFit(size);
    for (int left = kMostCandidates; block != nullptr && !suitable(block); --left) {
      block = left > 0 ? tree.After(block) : nullptr;
    }
    best = Smaller(best, block);
  };
  for (const FreeLists* lists : {FindLists(stream), &clean_}) {
    if (lists == nullptr) continue;
    if (anywhere || IsSmall(size)) search(lists->small);
    if (anywhere || !IsSmall(size)) search(lists->large);
    if (anywhere) search(lists->idle);
  }
  return best;
}

Block* BuddyAllocator::Take(Block* first, std::size_t size, std::size_t offset) {
  records_.Reserve(2);
  Withdraw(first);
  if (first->in_chunk && first->IsWhole() && first->size <= kSharedChunk) {
    first->among_small = IsSmall(size) && (first->among_small || first->size <= kHugePage);
  }
  if (offset > 0) [[unlikely]] {
    Insert(std::exchange(first, Split(first, offset)));
  }
  if (first->size > size) Insert(Split(first, size));
  while (first->size < size) {
    Block* next = first->next;
    Withdraw(next);
    if (first->size + next->size > size) Insert(Split(next, size - first->size));
    AbsorbNext(first);
  }
  return first;
}

void BuddyAllocator::TakeSeveral(Block* first, std::size_t size, std::size_t most,
                                 FunctionRef<void(Block*)> note) {
  const std::size_t count = std::min(most, first->ready_bytes / size);
  records_.Reserve(count + 1);
  Block* rest = Take(first, count * size);
  while (rest->size > size) note(std::exchange(rest, Split(rest, size)));
  note(rest);
}

void BuddyAllocator::Free(Block* block, std::size_t ready_bytes) {
  block->ready_bytes = ready_bytes;
  if (CanMerge(block, block->next)) {
    Withdraw(block->next);
    AbsorbNext(block);
  }
  if (CanMerge(block, block->prev)) {
    block = block->prev;
    Withdraw(block);
    AbsorbNext(block);
  }
  Insert(block);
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
  return stream == nullptr || spare_lists_.size() > 1 || FindLists(stream) != nullptr;
}

std::vector<StreamPoint> BuddyAllocator::Outstanding(const Timeline* except) const {
  std::vector<StreamPoint> points;
  for (const FreeLists& lists : stream_lists_) {
    if (lists.timeline.get() == except) continue;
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
  for (Block* block : done) Withdraw(block);
  for (Block* block : done) {
    block->ready = {};
    Free(block, block->ready_bytes);
  }
  stream_lists_.remove_if([&](const FreeLists& lists) {
    if (!lists.small.empty() || !lists.large.empty() || !lists.idle.empty()) return false;
    closed.push_back(lists.timeline);
    return true;
  });
  return closed;
}

Block* BuddyAllocator::Add(Region region, bool small, bool chunk) {
  records_.Reserve(3);  // With those for a Take.
  Start& start = first_blocks_[region.ptr];
  Block* block = records_.Take();
  start = {block, region.size, ++age_};
  block->ptr = region.ptr;
  block->size = region.size;
  block->among_small = small;
  block->in_chunk = chunk;
  block->prev = block->next = nullptr;
  Free(block, chunk ? region.size : 0);
  return block;
}

void BuddyAllocator::Remove(Block* block) {
  first_blocks_.erase(block->ptr);
  records_.Recycle(block);
}

bool BuddyAllocator::HasHeldSince(const std::byte* address, std::size_t age) const {
  const auto after = first_blocks_.upper_bound(address);
  if (after == first_blocks_.begin()) return false;
  const auto& [begin, start] = *std::prev(after);
  return Address(address) - Address(begin) < start.size && start.added_at <= age;
}

void BuddyAllocator::VisitIdle(std::size_t wanted, std::size_t least,
                               FunctionRef<bool(Block*)> visit) const {
  Block* enough = clean_.idle.BestFit(wanted);
  if (enough != nullptr && !visit(enough)) return;
  for (const FreeTree* tree : {&clean_.idle, &clean_.large, &clean_.small}) {
    for (Block* block = tree->Largest(); block != nullptr; block = tree->Before(block)) {
      const bool whole_chunk = tree == &clean_.idle;
      if (!whole_chunk && block->size < least) break;
      if (block == enough || (block->in_chunk && !whole_chunk)) continue;
      if (!visit(block)) return;
    }
  }
}

void BuddyAllocator::VisitFree(FunctionRef<void(Block*)> visit) const {
  clean_.ForEach(visit);
  for (const FreeLists& lists : stream_lists_) lists.ForEach(visit);
}

void BuddyAllocator::VisitTaken(FunctionRef<void(const Block*)> visit) const {
  for (const auto& [begin, start] : first_blocks_) {
    for (const Block* block = start.first; block != nullptr; block = block->next) {
      if (block->tree == nullptr) visit(block);
    }
  }
}

bool BuddyAllocator::CheckInvariants(std::size_t taken_bytes) const {
  bool sound = true;
  const auto check = [&](const FreeLists& lists) {
    lists.ForEach([&](const Block* block) {
      const Block* next = block->next;
      sound = sound && block->size > 0 && block->ready_bytes <= block->size &&
              block->ready.timeline == lists.timeline &&
              block->tree->BestFit(block->size)->size == block->size && !CanMerge(block, next) &&
              (block->prev == nullptr || block->prev->end() == block->ptr) &&
              (next == nullptr || next->prev == block);
    });
  };
  check(clean_);
  for (const FreeLists& lists : stream_lists_) check(lists);
  VisitTaken([&](const Block* block) { taken_bytes -= block->size; });
  return sound && taken_bytes == 0;
}

}  // namespace paddle_lite::memory
