#pragma once

#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

#include "framework/io/file/input_file.h"

namespace paddle_lite::io {

// Throws the clause for a file that ends too soon.
[[noreturn]] void FailAsTruncated();

// Reads a part of a file from front to back, through a buffer. What lies past the part's end throws
// FailAsTruncated. A view that it returns lasts until the next call.
class FileCursor {
 public:
  FileCursor(const InputFile& file, std::size_t begin, std::size_t end,
             std::size_t buffer_bytes = 16 * kKiB)
      : file_(file), position_(begin), end_(end), buffer_bytes_(buffer_bytes) {}

  const InputFile& file() const { return file_; }
  std::size_t position() const { return position_; }
  std::size_t left() const { return end_ - position_; }

  void MoveTo(std::size_t position) {
    if (position > end_) FailAsTruncated();
    position_ = position;
  }
  // It reads nothing.
  void Skip(std::size_t bytes) {
    if (bytes > left()) FailAsTruncated();
    position_ += bytes;
  }

  // At least `least` bytes from the position on, which stays.
  std::string_view Peek(std::size_t least) {
    const std::size_t into = position_ - buffer_begin_;  // It wraps if that is ahead.
    if (into > buffer_.size() || least > buffer_.size() - into) return Refill(least);
    return std::string_view(buffer_).substr(into);
  }
  std::string_view Take(std::size_t bytes) {
    const std::string_view taken = Peek(bytes).substr(0, bytes);
    position_ += bytes;
    return taken;
  }
  // Little-endian.
  template <typename Number>
  Number Read() {
    Number number;
    std::memcpy(&number, Take(sizeof(Number)).data(), sizeof(Number));
    return number;
  }

 private:
  std::string_view Refill(std::size_t least);

  const InputFile& file_;
  std::size_t position_;
  std::size_t end_;
  std::size_t buffer_bytes_;
  std::size_t buffer_begin_ = 0;
  std::string buffer_;
};

}  // namespace paddle_lite::io
