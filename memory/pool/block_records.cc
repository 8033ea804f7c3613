#include "memory/pool/block_records.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <new>

namespace paddle_lite::memory {
namespace {

// Slabs double between these, so that very many records lie in huge pages.
constexpr std::size_t kLeastSlab = 64;
constexpr std::size_t kLargestSlab = kHugePage / sizeof(Block);

std::align_val_t AlignmentOf(std::size_t count) {
  return std::align_val_t{count == kLargestSlab ? kHugePage : alignof(Block)};
}

Region BytesOf(std::span<Block> slab) {
  return {reinterpret_cast<std::byte*>(slab.data()), slab.size_bytes()};
}

void FreeSlab(std::span<Block> slab) {
  std::destroy(slab.begin(), slab.end());
  const Region pages = BytesOf(slab).Within(PageSize());
  if (pages.size > 0) DecommitPages(pages);  // The heap might keep them.
  operator delete(slab.data(), AlignmentOf(slab.size()));
}

}  // namespace

BlockRecords::~BlockRecords() { std::ranges::for_each(slabs_, FreeSlab); }

void BlockRecords::AddSlab() {
  const std::size_t count = std::clamp(std::bit_floor(count_), kLeastSlab, kLargestSlab);
  slabs_.reserve(std::bit_ceil(slabs_.size() + 1));
  auto* first = static_cast<Block*>(operator new(count * sizeof(Block), AlignmentOf(count)));
  const std::span<Block> slab = slabs_.emplace_back(first, count);
  if (count == kLargestSlab) KeepHugePagesWithin(BytesOf(slab));
  count_ += count;
  for (std::size_t i = count; i > 0; --i) {
    random_ ^= random_ << 13;
    random_ ^= random_ >> 17;
    random_ ^= random_ << 5;
    Block* block = std::construct_at(&slab[i - 1]);
    block->priority = random_;
    Recycle(block);
  }
}

void BlockRecords::Shrink() {
  if (spare_count_ < kLargestSlab) return;
  std::ranges::sort(slabs_, {}, &std::span<Block>::data);
  const auto index_of = [&](Block* block) {
    return std::ranges::upper_bound(slabs_, block, {}, &std::span<Block>::data) - slabs_.begin() -
           1;
  };
  std::vector<std::size_t> spare(slabs_.size());
  for (Block* block = spare_; block != nullptr; block = block->link) ++spare[index_of(block)];
  const auto is_unused = [&](std::size_t index) { return spare[index] == slabs_[index].size(); };

  spare_count_ = 0;
  for (Block* rest = std::exchange(spare_, nullptr); rest != nullptr;) {
    Block* block = std::exchange(rest, rest->link);
    if (!is_unused(index_of(block))) Recycle(block);
  }
  for (std::size_t index = 0; index < slabs_.size(); ++index) {
    if (!is_unused(index)) continue;
    count_ -= slabs_[index].size();
    FreeSlab(std::exchange(slabs_[index], {}));
  }
  std::erase_if(slabs_, [](std::span<Block> slab) { return slab.empty(); });
}

}  // namespace paddle_lite::memory
