#include "platform/base/text.h"

#include <array>

namespace paddle_lite {
namespace {

// The length of the printable UTF-8 character that starts `text`, or 0.
std::size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  // The least two-byte value here also rules out the C1 controls, which terminals obey.
  constexpr std::array<char32_t, 3> kLeast = {0xA0, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  // These break a line, or change the direction of what follows.
  const bool moves = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code >= kLeast[length - 2] && code <= 0x10FFFF && !surrogate && !moves ? length : 0;
}

}  // namespace

std::string FormatDouble(double value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

std::string FormatBytes(std::size_t bytes) {
  constexpr std::array kUnits = {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  const bool whole = bytes % (std::size_t{1} << (10 * unit)) == 0;
  std::array<char, 32> text{};
  char* end = std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed,
                            whole ? 0 : 1)
                  .ptr;
  return std::string(text.data(), end) + kUnits[unit];
}

std::string Escape(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string escaped;
  while (!text.empty()) {
    const std::size_t length = PrintableLength(text);
    if (length == 0) {
      const auto byte = static_cast<unsigned char>(text[0]);
      escaped += {'\\', 'x', kHex[byte >> 4], kHex[byte & 15]};
    }
    escaped += text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return escaped;
}

std::string Quote(std::string_view text) {
  constexpr std::size_t kLongest = 512;
  return StrCat("'", Escape(text.substr(0, kLongest)), text.size() > kLongest ? "...'" : "'");
}

std::string ToLower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

}  // namespace paddle_lite
