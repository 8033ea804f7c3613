// What the parts of the page share.
#pragma once

#include <cmath>
#include <string>
#include <string_view>

#include "platform/internal.h"

namespace paddle_lite::tools {

// This many owners have a colour of their own.
inline constexpr std::size_t kColours = 8;

// Outside text, to stand between tags. It never goes in an attribute.
inline std::string Html(std::string_view text) {
  std::string html;
  for (const char letter : Escape(text)) {
    html += letter == '&'   ? "&amp;"
            : letter == '<' ? "&lt;"
            : letter == '>' ? "&gt;"
                            : std::string(1, letter);
  }
  return html;
}

inline std::string ColourClass(std::size_t owner) { return StrCat("c", std::min(owner, kColours)); }

inline double Tenths(double value) { return std::round(value * 10) / 10; }

inline double Ratio(std::size_t part, std::size_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

// `title` is markup, shown on hovering.
inline std::string SvgRect(std::string_view style, double x, double y, double width, double height,
                           std::string_view title = {}) {
  return StrCat("<rect class='", style, "' x='", Tenths(x), "' y='", Tenths(y), "' width='",
                Tenths(width), "' height='", Tenths(height),
                title.empty() ? "'/>" : StrCat("'><title>", title, "</title></rect>"));
}

inline std::string SvgText(std::string_view style, double x, double y, std::string_view markup) {
  return StrCat("<text class='", style, "' x='", Tenths(x), "' y='", Tenths(y), "'>", markup,
                "</text>");
}

inline std::string SvgPath(std::string_view style, std::string_view path) {
  return StrCat("<path class='", style, "' d='", path, "'/>");
}

}  // namespace paddle_lite::tools
