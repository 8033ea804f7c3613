// The thin layer over mmap.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "platform/base/bytes.h"

namespace paddle_lite {

inline constexpr std::size_t kHugePage = 2 * kMiB;

struct Region {
  std::byte* ptr = nullptr;
  std::size_t size = 0;

  static Region Between(std::uintptr_t begin, std::uintptr_t end) {
    return {reinterpret_cast<std::byte*>(begin), begin < end ? end - begin : 0};
  }

  std::byte* end() const { return ptr + size; }
  bool Covers(Region other) const { return ptr <= other.ptr && other.end() <= end(); }
  // The whole `unit`s that it holds, and those that it touches.
  Region Within(std::size_t unit) const {
    return Between(RoundUp(Address(ptr), unit), RoundDown(Address(end()), unit));
  }
  Region Around(std::size_t unit) const {
    return Between(RoundDown(Address(ptr), unit), RoundUp(Address(end()), unit));
  }
  Region Overlap(Region other) const {
    return Between(Address(std::max(ptr, other.ptr)), Address(std::min(end(), other.end())));
  }
};

inline std::size_t TotalOf(std::span<const Region> regions) {
  std::size_t total = 0;
  for (const Region region : regions) total += region.size;
  return total;
}

// Address space that starts on a huge page and cannot be touched yet. Null if there is none.
std::byte* ReservePages(std::size_t bytes);

// Makes reserved pages usable, as huge pages where the kernel allows. False if it has no memory.
bool CommitPages(Region region);

// Gives the memory back and keeps the addresses, which then read as zeros.
void DecommitPages(Region region) noexcept;

// Has the kernel use huge pages only for those that lie wholly in `region`. It would otherwise fill
// in the rest of one that is only partly meant to hold memory.
void KeepHugePagesWithin(Region region) noexcept;

// Gives back the addresses too.
void ReleasePages(Region region) noexcept;

}  // namespace paddle_lite
