#include "tools/commands/replay/layout.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::tools {
namespace {

struct Chunk {
  std::uint64_t end;
  bool pages;  // Pages join those beside them.
};
// By their starts. No two overlap.
using Chunks = std::map<std::uint64_t, Chunk>;

void Remove(Chunks& chunks, std::uint64_t begin, std::uint64_t end) {
  for (auto after = chunks.lower_bound(end); after != chunks.begin();) {
    const auto [start, chunk] = *std::prev(after);
    if (chunk.end <= begin) return;
    chunks.erase(start);
    if (chunk.end > end) after = chunks.emplace(end, chunk).first;
    if (start < begin) chunks.emplace(start, Chunk{begin, chunk.pages});
  }
}

void Apply(Chunks& chunks, const Event& event) {
  if (!event.reserves() && event.verb != Verb::kReturn) return;
  Chunk added = {event.address + event.size, event.verb == Verb::kExtend};
  Remove(chunks, event.address, added.end);
  if (event.verb == Verb::kReturn) return;
  if (const auto next = chunks.find(added.end);
      added.pages && next != chunks.end() && next->second.pages) {
    added.end = chunks.extract(next).mapped().end;
  }
  const auto after = chunks.lower_bound(event.address);
  const bool joins =
      added.pages && after != chunks.begin() && std::prev(after)->second.end == event.address;
  chunks[joins ? std::prev(after)->first : event.address] = added;
}

template <typename Item>
void SortLargestFirst(std::vector<Item>& items) {
  std::stable_sort(items.begin(), items.end(),
                   [](const Share& a, const Share& b) { return a.bytes > b.bytes; });
}

// The block's owner, and its part of that owner, which may be empty.
std::pair<std::string, std::string> NamesOf(const Event& block, const std::string& label,
                                            bool labelled) {
  if (label.empty()) {
    const std::string size = "Blocks of " + FormatBytes(block.size);
    return {labelled ? "(no scope)" : size, labelled ? size : ""};
  }
  const std::size_t slash = label.find('/', 1);
  return {label.substr(0, slash), slash == std::string::npos ? "" : label.substr(slash + 1)};
}

// Fills in the owners, and returns each block's.
std::vector<std::size_t> FindOwners(const std::vector<const Event*>& blocks,
                                    const std::vector<std::string>& labels, Layout& layout) {
  layout.labelled = std::any_of(blocks.begin(), blocks.end(),
                                [](const Event* block) { return block->label != 0; });
  std::map<std::string, std::map<std::string, Share>> shares;
  for (const Event* block : blocks) {
    const auto [owner, part] = NamesOf(*block, labels[block->label], layout.labelled);
    Share& share = shares[owner].try_emplace(part, Share{part}).first->second;
    share.bytes += block->size;
    ++share.blocks;
  }
  for (const auto& [name, parts] : shares) {
    Owner& owner = layout.owners.emplace_back(Owner{{name}});
    for (const auto& [part, share] : parts) {
      owner.bytes += share.bytes;
      owner.blocks += share.blocks;
      if (!part.empty()) owner.parts.push_back(share);
    }
    SortLargestFirst(owner.parts);
  }
  SortLargestFirst(layout.owners);
  std::unordered_map<std::string_view, std::size_t> ranks;
  for (const Owner& owner : layout.owners) ranks.emplace(owner.name, ranks.size());
  std::vector<std::size_t> owners;
  owners.reserve(blocks.size());
  for (const Event* block : blocks) {
    owners.push_back(ranks.at(NamesOf(*block, labels[block->label], layout.labelled).first));
  }
  return owners;
}

}  // namespace

Layout LayoutAfter(const History& history, std::size_t index,
                   const std::vector<std::string>& labels) {
  Layout layout;
  Chunks chunks;
  std::vector<const Event*> blocks(history.slots);
  for (std::size_t i = 0; i <= index; ++i) {
    const Event& event = history.events[i];
    layout.levels.Apply(event);
    Apply(chunks, event);
    if (event.allocates()) blocks[event.slot] = &event;
    if (event.verb == Verb::kFree) blocks[event.slot] = nullptr;
  }
  std::erase(blocks, nullptr);
  std::sort(blocks.begin(), blocks.end(),
            [](const Event* a, const Event* b) { return a->address < b->address; });
  const std::vector<std::size_t> owners = FindOwners(blocks, labels, layout);

  std::size_t next = 0;
  for (const auto& [start, chunk] : chunks) {
    const std::uint64_t end = chunk.end;
    const std::size_t first = layout.pieces.size();
    std::uint64_t at = start;
    for (; next < blocks.size() && blocks[next]->address < end; ++next) {
      const Event* block = blocks[next];
      if (block->address < at || block->size > end - block->address) continue;
      if (block->address > at) layout.pieces.push_back({block->address - at});
      layout.pieces.push_back({block->size, block, owners[next]});
      at = block->address + block->size;
    }
    if (at < end) layout.pieces.push_back({end - at});
    layout.pieces[first].starts_chunk = true;
  }
  return layout;
}

}  // namespace paddle_lite::tools
