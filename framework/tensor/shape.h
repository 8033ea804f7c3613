#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <iterator>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "../../platform/export.h"

namespace paddle_lite {

// Up to nine 64-bit numbers, held inline: a tensor's dimensions or its strides. {} is a scalar's.
class PADDLE_LITE_API Shape {
 public:
  static constexpr int kMaxRank = 9;

  Shape() = default;
  // All throw for more than kMaxRank values.
  explicit Shape(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }
  Shape(std::initializer_list<std::int64_t> values)
      : Shape(std::span(values.begin(), values.size())) {}
  Shape(const std::vector<std::int64_t>& values)  // NOLINT(google-explicit-constructor)
      : Shape(std::span(values)) {}
  // Any other range of integers. Text is not one.
  template <typename Range,
            typename Value = std::remove_cvref_t<decltype(*std::begin(std::declval<Range&>()))>>
  requires(std::is_integral_v<Value> && !std::is_same_v<Value, char> &&
           !std::is_same_v<std::remove_cvref_t<Range>, Shape>)
      Shape(Range&& values) {  // NOLINT(google-explicit-constructor)
    for (const Value value : values) push_back(static_cast<std::int64_t>(value));
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  // A negative index counts from the end. Throws kOutOfRange past either end.
  std::int64_t operator[](int index) const { return values_[Position(index)]; }
  std::int64_t& operator[](int index) { return values_[Position(index)]; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }

  void push_back(std::int64_t value) {
    if (size_ == kMaxRank) ThrowTooLong();
    values_[size_++] = value;
  }

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  [[noreturn]] static void ThrowTooLong();
  [[noreturn]] void ThrowOutOfRange(int index) const;

  int Position(int index) const {
    if (index >= 0 && index < size_) [[likely]] {
      return index;
    }
    if (index >= size_ || index < -size_) ThrowOutOfRange(index);
    return index + size_;
  }

  std::array<std::int64_t, kMaxRank> values_ = {};
  int size_ = 0;
};

// "[2, 3]".
PADDLE_LITE_API std::string ToString(const Shape& shape);
PADDLE_LITE_API std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace paddle_lite
