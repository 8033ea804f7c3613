#pragma once

#include <cstddef>
#include <cstdint>

namespace paddle_lite {

inline constexpr std::size_t kKiB = std::size_t{1} << 10;
inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kGiB = std::size_t{1} << 30;
inline constexpr std::size_t kCacheLine = 64;

// `unit` is a power of two.
constexpr std::size_t RoundDown(std::size_t value, std::size_t unit) { return value & ~(unit - 1); }
constexpr std::size_t RoundUp(std::size_t value, std::size_t unit) {
  return RoundDown(value + unit - 1, unit);
}

template <typename Integer>
constexpr Integer DivideUp(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

inline std::uintptr_t Address(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

// The addresses from `begin` up to `end`.
struct ByteRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  static ByteRange Of(const void* pointer, std::size_t bytes) {
    return {Address(pointer), Address(pointer) + bytes};
  }
  bool Overlaps(ByteRange other) const { return begin < other.end && other.begin < end; }
  bool Covers(ByteRange other) const { return begin <= other.begin && other.end <= end; }
};

}  // namespace paddle_lite
