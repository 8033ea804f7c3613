// The thin layer over mmap.
#pragma once

#include <cstddef>

#include "platform/base/bytes.h"

namespace paddle_lite {

inline constexpr std::size_t kHugePage = 2 * kMiB;

struct Region {
  std::byte* ptr = nullptr;
  std::size_t size = 0;

  std::byte* end() const { return ptr + size; }
};

// Address space that starts on a huge page and cannot be touched yet. Null if there is none.
std::byte* ReservePages(std::size_t bytes);

// Makes reserved pages usable, as huge pages where the kernel allows. False if it has no memory.
bool CommitPages(Region region);

// Both steps at once.
std::byte* MapPages(std::size_t bytes);

void UnmapPages(Region region) noexcept;

}  // namespace paddle_lite
