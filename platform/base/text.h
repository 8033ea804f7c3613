// Building messages and reading numbers, whatever the locale.
#pragma once

#include <charconv>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace paddle_lite {

// The shortest text that reads back as `value`.
std::string FormatDouble(double value);

// "512 B", "96 MiB", "3.7 GiB".
std::string FormatBytes(std::size_t bytes);

// Replaces control characters and invalid UTF-8 by \xNN, so that outside text is safe to print.
std::string Escape(std::string_view text);

// `text` in single quotes, escaped, and shortened if it is very long.
std::string Quote(std::string_view text);

std::string ToLower(std::string_view text);
std::string_view Trim(std::string_view text);
std::vector<std::string_view> Split(std::string_view text, char separator);

// The number that all of `text` spells, if it does.
template <typename Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

template <typename Part>
void StrAppend(std::string& text, const Part& part) {
  if constexpr (std::is_convertible_v<const Part&, std::string_view>) {
    text += part;
  } else if constexpr (std::is_integral_v<Part>) {
    text += std::to_string(part);
  } else if constexpr (std::is_floating_point_v<Part>) {
    text += FormatDouble(part);
  } else {
    text += ToString(part);
  }
}

// Joins strings, numbers and anything that has a ToString.
template <typename... Parts>
std::string StrCat(const Parts&... parts) {
  std::string text;
  (StrAppend(text, parts), ...);
  return text;
}

// "a, b and 3 more": what `describe` says of the first `most` items, and a count of the rest.
template <typename Items, typename Describe>
std::string ListFirst(std::size_t most, const Items& items, const Describe& describe) {
  std::string text;
  std::size_t listed = 0;
  for (const auto& item : items) {
    if (listed == most) return StrCat(text, " and ", items.size() - most, " more");
    text += StrCat(listed == 0 ? "" : ", ", describe(item));
    ++listed;
  }
  return text;
}

}  // namespace paddle_lite
