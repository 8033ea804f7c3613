#pragma once

#include <cstddef>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::distributed {

// A nameless file of zeros in memory. It needs no /dev/shm, and goes when the last process drops
// it.
Descriptor MakeMemoryFile(std::size_t bytes);

// One process's mapping of such a file.
class SharedSegment {
 public:
  SharedSegment(int fd, std::size_t bytes);
  SharedSegment(SharedSegment&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), bytes_(other.bytes_) {}
  ~SharedSegment();

  std::byte* data() const { return data_; }
  template <typename T>
  T& As() const {
    return *reinterpret_cast<T*>(data_);
  }

 private:
  std::byte* data_;
  std::size_t bytes_;
};

}  // namespace paddle_lite::distributed
