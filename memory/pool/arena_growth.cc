// How an arena serves a request that no ready block does.
#include <algorithm>
#include <array>
#include <mutex>
#include <new>
#include <utility>

#include "memory/pool/pool_arena.h"
#include "memory/pool/sizing.h"

namespace paddle_lite::memory {
namespace {

// The addresses reserved at a time. They are free, unless `ulimit -v` makes them the application's
// loss.
constexpr std::size_t kLargeRange = 64 * kGiB;
constexpr std::size_t kLeastRange = 64 * kMiB;
constexpr std::size_t kRangeGrowth = 8;
constexpr std::size_t kSmallDeviceRange = kGiB;
// The CPU's small blocks have one range, and past it go among the large ones. Its pages are too
// small for them to hold much there, and a job that turns from one kind to the other reuses them.
constexpr std::size_t kSmallCpuRange = 64 * kMiB;

// One that is not small holds a chunk of its own, or a large part of one.
constexpr std::size_t kLargestSmallInChunks = kMiB;

}  // namespace

Block* PoolArena::TakeMapped(const Request& request, Search search) {
  const auto is_mapped = [&](const Block* first) {
    return first != nullptr && mappings_.Covers({first->ptr, request.size});
  };
  std::unique_lock lock(budget_.lock);
  Block* fit = search == Search::kBestFit ? BestFit(request)
                                          : buddy_.FindIf(request.size, request.stream,
                                                          search == Search::kAnywhere, is_mapped);
  if (!is_mapped(fit)) fit = buddy_.BestRun(request.size, request.stream);
  if (!is_mapped(fit)) return nullptr;
  if (request.stream != nullptr) buddy_.ReserveLists();
  Block* block = buddy_.Take(fit, request.size);
  lock.unlock();
  return FinishTaking(block);
}

Block* PoolArena::FinishTaking(Block* block) {
  mappings_.MarkUsed(block->region());
  const std::lock_guard lock(budget_.lock);
  if (Block* next = block->next; next != nullptr && next->tree != nullptr) {
    next->ready_bytes = mappings_.ReadyBytes(next->region());
  }
  HandOut(block);
  return block;
}

Block* PoolArena::TakeAtAddress(Request& request, const MakeRoom& make_room) {
  const Region wanted = {const_cast<std::byte*>(request.address), request.size};
  std::unique_lock lock(budget_.lock);
  // A later range at that address is filled from its start, and the two layouts would not mix.
  if (!buddy_.HasHeldSince(wanted.ptr, request.site_age)) return nullptr;
  Block* around = buddy_.FindIf(request.size, request.stream, /*anywhere=*/true,
                                [&](const Block* free) { return free->region().Covers(wanted); });
  if (around == nullptr) return nullptr;
  if (request.stream != nullptr) buddy_.ReserveLists();
  Block* block = buddy_.Take(around, request.size, wanted.ptr - around->ptr);
  lock.unlock();
  return block->in_chunk ? FinishTaking(block) : MapAndHandOut(block, request, wanted, make_room);
}

Block* PoolArena::GrowByPages(Request& request, const MakeRoom& make_room) {
  std::unique_lock lock(budget_.lock);
  buddy_.rules.largest_small = kLargestClass;
  Block* fit = BestFit(request);

  while (fit == nullptr) {
    lock.unlock();
    if (!AddRange(request, make_room, buddy_.IsSmall(request.size))) return nullptr;
    lock.lock();
    fit = BestFit(request);
  }
  if (!make_room) {
    // Taking it and giving it back could tie clean bytes to the request's stream.
    const std::size_t lacking = TotalOf(mappings_.Gaps({fit->ptr, request.size}));
    if (lacking > budget_.limit() - budget_.reserved()) return nullptr;
  }
  if (request.stream != nullptr) buddy_.ReserveLists();
  Block* block = buddy_.Take(fit, request.size);
  const Region ahead = GrowthFor(block);
  lock.unlock();
  return block->in_chunk ? FinishTaking(block) : MapAndHandOut(block, request, ahead, make_room);
}

Region PoolArena::GrowthFor(const Block* block) const {
  const Region pages = block->region().Around(kHugePage);
  const Block* next = block->next;
  if (!is_gpu_place(budget_.place()) || block->among_small || block->size >= kLeastWithOwnHandles ||
      next == nullptr || next->tree == nullptr || mappings_.Covers(block->region())) {
    return pages;
  }
  const PageSource& source = *sources_.pages();
  const std::size_t usual =
      HandleBytes(std::min(budget_.limit(), source.capacity()), source.granule());
  const std::size_t least =
      mappings_.ReadyBytes(pages) + LeastDeviceGrowth(usual, budget_.reserved());
  const std::size_t most = next->end() - pages.ptr;
  return {pages.ptr, std::max(pages.size, RoundDown(std::min(least, most), kHugePage))};
}

Block* PoolArena::MapAndHandOut(Block* block, Request& request, Region ahead,
                                const MakeRoom& make_room) {
  const auto put_back = [&] {
    const std::lock_guard lock(budget_.lock);
    buddy_.Free(block, mappings_.ReadyBytes(block->region()));
  };
  try {
    const std::size_t granule = sources_.pages()->granule();
    const std::vector<Region> least = mappings_.Gaps(block->region().Around(granule));
    const std::vector<Region> wanted =
        least.empty() ? least : mappings_.Gaps(ahead.Around(granule));
    const auto map = [&](std::size_t bytes) {
      const std::array blocks = {block->region()};
      return mappings_.Map(mappings_.CutAround(bytes == TotalOf(least) ? least : wanted, blocks));
    };
    if (budget_.Obtain(request, RefusedBy::kPages, TotalOf(least), TotalOf(wanted), make_room,
                       map)) {
      return FinishTaking(block);
    }
  } catch (...) {
    put_back();
    throw;
  }
  put_back();
  return nullptr;
}

std::size_t PoolArena::HeldWith(const Request& request) {
  const std::lock_guard lock(budget_.lock);
  return std::min(taken_bytes_ + request.size, kLargeRange);
}

bool PoolArena::AddRange(Request& request, const MakeRoom& make_room, bool small) {
  const bool on_device = is_gpu_place(budget_.place());
  if (small && !on_device && has_small_range_) {
    const std::lock_guard lock(budget_.lock);
    if (!std::exchange(buddy_.rules.small_go_among_large, true)) return true;
    small = false;
  }
  PageSource& source = *sources_.pages();
  const std::size_t unit = RoundUp(source.granule(), kHugePage);
  const std::size_t least = RoundUp(request.size, unit);
  std::size_t size = !small ? kLargeRange : on_device ? kSmallDeviceRange : kSmallCpuRange;
  // A job may have thousands of arenas, so theirs grow with what they hold.
  if (!is_own_)
    size = std::min(size, std::max(kLeastRange, RoundUp(kRangeGrowth * HeldWith(request), unit)));
  if (AddressSpaceIsLimited()) size = small ? unit : kLeastRange;
  Region range = {nullptr, std::max(least, size)};
  while ((range.ptr = source.Reserve(range.size)) == nullptr) {
    if (range.size > least) {
      range.size = std::max(least, RoundUp(range.size / 16, unit));
    } else if (!make_room || !(*make_room)(SIZE_MAX)) {
      // A device's own arena can turn to chunks.
      request.refused_by = on_device && is_own_ ? RefusedBy::kNone : RefusedBy::kPages;
      return false;
    }
  }
  try {
    const std::lock_guard lock(budget_.lock);
    buddy_.Add(range, small, /*chunk=*/false);
  } catch (const std::bad_alloc&) {
    source.Release(range);
    throw;
  }
  has_small_range_ = has_small_range_ || small;
  return true;
}

Block* PoolArena::GrowByChunk(Request& request, const MakeRoom& make_room) {
  const std::size_t granule = sources_.chunks()->granule();
  std::unique_lock lock(budget_.lock);
  if (sources_.has_only_chunks()) buddy_.rules.largest_small = kLargestSmallInChunks;
  const ChunkNeed need = {.place = budget_.place(),
                          .size = request.size,
                          .granule = granule,
                          .limit = budget_.limit(),
                          .small = buddy_.IsSmall(request.size),
                          .repeats = request.size == last_chunk_for_,
                          .outgrown = buddy_.HasIdleChunk()};
  if (request.stream != nullptr) buddy_.ReserveLists();
  lock.unlock();
  Block* block = nullptr;
  const auto add = [&](std::size_t bytes) {
    block = AddChunk(bytes, need.small, request.size);
    return block != nullptr;
  };
  if (!budget_.Obtain(request, RefusedBy::kAllocator, RoundUp(request.size, granule),
                      ChunkBytes(need), make_room, add)) {
    return nullptr;
  }
  last_chunk_for_ = request.size;
  return FinishTaking(block);
}

Block* PoolArena::AddChunk(std::size_t bytes, bool small, std::size_t taken) {
  const Region chunk = {mappings_.AddChunk(bytes), bytes};
  if (chunk.ptr == nullptr) return nullptr;
  try {
    const std::lock_guard lock(budget_.lock);
    Block* whole = buddy_.Add(chunk, small, /*chunk=*/true);
    return taken == 0 ? whole : buddy_.Take(whole, taken);
  } catch (const std::bad_alloc&) {
    mappings_.Return(chunk);
    throw;
  }
}

void PoolArena::GrowAhead(std::size_t bytes) {
  if (sources_.pages() == nullptr) {
    AddChunk(bytes, /*small=*/false, /*taken=*/0);
    const std::lock_guard lock(budget_.lock);
    buddy_.rules.large_enter_any_chunk = true;
    return;
  }
  Request request = {.bytes = bytes, .size = bytes};
  if (!AddRange(request, std::nullopt, /*small=*/false)) return;
  std::unique_lock lock(budget_.lock);
  const Region start = {BestFit(request)->ptr, bytes};
  lock.unlock();
  mappings_.Map(mappings_.Gaps(start.Within(sources_.pages()->granule())));
}

bool PoolArena::MapAgain(Request& request, std::span<const Region> runs,
                         const MakeRoom& make_room) {
  std::vector<Region> spans;
  for (const Region run : runs) {
    const Region pages = run.Around(sources_.pages()->granule());
    // Two ranges may be neighbours, and no handle may span them.
    if (!spans.empty() && pages.ptr < spans.back().end()) {
      spans.back().size = pages.end() - spans.back().ptr;
    } else {
      spans.push_back(pages);
    }
  }
  std::vector<Region> gaps;
  for (const Region span : spans) {
    const std::vector<Region> in_span = mappings_.Gaps(span);
    gaps.insert(gaps.end(), in_span.begin(), in_span.end());
  }
  gaps = mappings_.CutAround(gaps, LiveBlocks());
  const std::size_t bytes = TotalOf(gaps);
  const auto map = [&](std::size_t /*bytes*/) { return mappings_.Map(gaps); };
  if (!budget_.Obtain(request, RefusedBy::kPages, bytes, bytes, make_room, map)) return false;
  const std::lock_guard lock(budget_.lock);
  unmapped_ = false;
  budget_.HandOut(taken_bytes_);
  return true;
}

}  // namespace paddle_lite::memory
