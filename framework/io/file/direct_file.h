// Reading past the page cache.
//
// Note [Direct reads]: a fast disk delivers about twice as much with O_DIRECT as through the page
// cache, but the next load is then as cold as this one. So we read directly only what a few probes
// find missing. Each probe leaves its page in the cache, and a second load of the same bytes, or
// another process's, finds those and goes through the cache: what is loaded twice stays warm.
#pragma once

#include <cstddef>

#include "framework/io/file/input_file.h"

namespace paddle_lite::io {

// No common disk has larger sectors.
inline constexpr std::size_t kSector = 4 * kKiB;

// Whether the page cache is known to lack the byte. It starts to fetch that page.
bool ProbeIsCold(const InputFile& file, std::size_t offset);

// Takes the pages that hold those bytes out of the page cache, unless somebody has mapped them.
void DropFromPageCache(const InputFile& file, std::size_t offset, std::size_t bytes);

// The same file for direct reads, if it is on a local disk whose file system takes them.
Descriptor TryToOpenDirect(const InputFile& file);

// One thread's buffer, since a direct read must be aligned in the file and in memory. A long read
// passes it by where the destination lies within a sector as its bytes do in the file.
class DirectBuffer {
 public:
  DirectBuffer();
  DirectBuffer(const DirectBuffer&) = delete;
  DirectBuffer& operator=(const DirectBuffer&) = delete;
  ~DirectBuffer();

  // Forgets what it holds. It will fetch from `direct`, and no further than `end`.
  void StartRange(const Descriptor& direct, std::size_t end);
  // Returns how many it could read. Whatever stopped it, a plain read of the rest will explain.
  std::size_t Read(std::size_t offset, std::byte* to, std::size_t bytes);

 private:
  bool ReadInPlace(std::size_t offset, std::byte* to, std::size_t bytes);
  bool Fetch(std::size_t offset);

  Region pages_;
  int descriptor_ = -1;
  std::size_t range_end_ = 0;
  std::size_t held_begin_ = 0;
  std::size_t held_end_ = 0;
};

}  // namespace paddle_lite::io
