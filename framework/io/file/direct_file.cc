#include "framework/io/file/direct_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace paddle_lite::io {
namespace {

// A disk takes a huge page as one piece, and small pages at half the speed. The sector makes up for
// a start that is not aligned.
constexpr std::size_t kBufferBytes = kHugePage + kSector;
// Less is better served by one long read into the buffer, with its neighbours.
constexpr std::size_t kLeastInPlace = kMiB;

}  // namespace

bool ProbeIsCold(const InputFile& file, std::size_t offset) {
  char byte = 0;
  const iovec buffer = {&byte, 1};
  return preadv2(file.descriptor(), &buffer, 1, static_cast<off_t>(offset), RWF_NOWAIT) < 0 &&
         errno == EAGAIN;
}

void DropFromPageCache(const InputFile& file, std::size_t offset, std::size_t bytes) {
  const std::size_t begin = RoundDown(offset, PageSize());
  posix_fadvise(file.descriptor(), static_cast<off_t>(begin),
                static_cast<off_t>(RoundUp(offset + bytes, PageSize()) - begin),
                POSIX_FADV_DONTNEED);
}

Descriptor TryToOpenDirect(const InputFile& file) {
  if (!file.IsLocal()) return Descriptor();
  // By its path, it could be another version by now.
  const std::string path = StrCat("/proc/self/fd/", file.descriptor());
  return Descriptor(open(path.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC));
}

DirectBuffer::DirectBuffer() : pages_{ReservePages(kBufferBytes), kBufferBytes} {
  if (pages_.ptr == nullptr) return;
  // On older kernels, a fork during a direct read could leave the bytes in the child's copy.
  if (CommitPages(pages_) && madvise(pages_.ptr, pages_.size, MADV_DONTFORK) == 0) return;
  ReleasePages(pages_);
  pages_.ptr = nullptr;
}

DirectBuffer::~DirectBuffer() {
  if (pages_.ptr != nullptr) ReleasePages(pages_);
}

void DirectBuffer::StartRange(const Descriptor& direct, std::size_t end) {
  descriptor_ = direct.get();
  range_end_ = RoundUp(end, kSector);
  held_begin_ = held_end_ = 0;
}

std::size_t DirectBuffer::Read(std::size_t offset, std::byte* to, std::size_t bytes) {
  if (bytes >= kLeastInPlace && (Address(to) - offset) % kSector == 0 &&
      ReadInPlace(offset, to, bytes)) {
    return bytes;
  }
  std::size_t done = 0;
  while (done < bytes) {
    const std::size_t at = offset + done;
    if ((at < held_begin_ || at >= held_end_) && !Fetch(at)) break;
    const std::size_t part = std::min(bytes - done, held_end_ - at);
    std::memcpy(to + done, pages_.ptr + (at - held_begin_), part);
    done += part;
  }
  return done;
}

// The sectors that it has only in part go through the buffer, in the same system call.
bool DirectBuffer::ReadInPlace(std::size_t offset, std::byte* to, std::size_t bytes) {
  if (pages_.ptr == nullptr) return false;
  held_begin_ = held_end_ = 0;
  const std::size_t skipped = offset % kSector;
  const std::size_t head = RoundUp(offset, kSector) - offset;
  const std::size_t tail = (offset + bytes) % kSector;
  const std::array<iovec, 3> parts = {{{pages_.ptr, skipped + head},
                                       {to + head, bytes - head - tail},
                                       {pages_.ptr + kSector, RoundUp(tail, kSector)}}};
  const unsigned forks = ForkSequence();
  const ssize_t got =
      preadv(descriptor_, parts.data(), parts.size(), static_cast<off_t>(offset - skipped));
  // Unlike the buffer, the destination does go to a child.
  const bool met_a_fork = forks % 2 != 0 || ForkSequence() != forks;
  if (met_a_fork || got < static_cast<ssize_t>(skipped + bytes)) return false;
  std::memcpy(to, pages_.ptr + skipped, head);
  std::memcpy(to + bytes - tail, pages_.ptr + kSector, tail);
  return true;
}

bool DirectBuffer::Fetch(std::size_t offset) {
  if (pages_.ptr == nullptr || offset >= range_end_) return false;
  held_begin_ = RoundDown(offset, kSector);
  const ssize_t got =
      pread(descriptor_, pages_.ptr, std::min(kBufferBytes, range_end_ - held_begin_),
            static_cast<off_t>(held_begin_));
  held_end_ = held_begin_ + std::max<ssize_t>(got, 0);
  return offset < held_end_;
}

}  // namespace paddle_lite::io
