#pragma once

#include <cstddef>
#include <utility>

namespace paddle_lite::distributed {

// Owns a file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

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
