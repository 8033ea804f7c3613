#include "platform/os/pages.h"

#include <sys/mman.h>

namespace paddle_lite {

std::byte* ReservePages(std::size_t bytes) {
  void* mapped = mmap(nullptr, bytes + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const std::size_t skipped = RoundUp(Address(mapped), kHugePage) - Address(mapped);
  std::byte* start = static_cast<std::byte*>(mapped) + skipped;
  UnmapPages({start - skipped, skipped});
  UnmapPages({start + bytes, kHugePage - skipped});
  madvise(start, bytes, MADV_HUGEPAGE);  // Only a hint, so failure is no error.
  return start;
}

bool CommitPages(Region region) {
  return mprotect(region.ptr, region.size, PROT_READ | PROT_WRITE) == 0;
}

std::byte* MapPages(std::size_t bytes) {
  std::byte* start = ReservePages(bytes);
  if (start == nullptr || CommitPages({start, bytes})) return start;
  UnmapPages({start, bytes});
  return nullptr;
}

void UnmapPages(Region region) noexcept {
  // Past vm.max_map_count a mapping cannot be split, but its memory can still go back.
  if (region.size > 0 && munmap(region.ptr, region.size) != 0) {
    madvise(region.ptr, region.size, MADV_DONTNEED);
  }
}

}  // namespace paddle_lite
