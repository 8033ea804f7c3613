#include "platform/os/pages.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <initializer_list>

namespace paddle_lite {

std::byte* ReservePages(std::size_t bytes) {
  void* mapped = mmap(nullptr, bytes + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const std::size_t skipped = RoundUp(Address(mapped), kHugePage) - Address(mapped);
  std::byte* start = static_cast<std::byte*>(mapped) + skipped;
  ReleasePages({start - skipped, skipped});
  ReleasePages({start + bytes, kHugePage - skipped});
  madvise(start, bytes, MADV_HUGEPAGE);  // Only a hint, so failure is no error.
  return start;
}

bool CommitPages(Region region) {
  return mprotect(region.ptr, region.size, PROT_READ | PROT_WRITE) == 0;
}

void DecommitPages(Region region) noexcept {
  // The application may have locked them, and only Linux 5.18 and later can then take them.
  constexpr int kDontNeedLocked = 24;
  if (madvise(region.ptr, region.size, MADV_DONTNEED) == 0 || errno != EINVAL) return;
  if (madvise(region.ptr, region.size, kDontNeedLocked) != 0)
    std::memset(region.ptr, 0, region.size);
}

void KeepHugePagesWithin(Region region) noexcept {
  const Region whole = region.Within(kHugePage);
  if (whole.size > 0) madvise(whole.ptr, whole.size, MADV_HUGEPAGE);
  for (const std::uintptr_t edge : {Address(region.ptr), Address(region.end())}) {
    if (edge % kHugePage == 0) continue;
    madvise(reinterpret_cast<void*>(RoundDown(edge, kHugePage)), kHugePage, MADV_NOHUGEPAGE);
  }
}

void ReleasePages(Region region) noexcept {
  // Past vm.max_map_count a mapping cannot be split, but its memory can still go back.
  if (region.size > 0 && munmap(region.ptr, region.size) != 0) {
    madvise(region.ptr, region.size, MADV_DONTNEED);
  }
}

}  // namespace paddle_lite
