#include "tools/commands/replay/map.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "tools/commands/replay/markup.h"
#include "tools/commands/replay/report.h"

namespace paddle_lite::tools {
namespace {

constexpr double kWidth = 1000;
constexpr double kHeight = 24;
constexpr double kPitch = 31;
constexpr double kNarrowest = 3;
constexpr double kNamedWidth = 64;

// Positions run along all the rows, one after another.
class Map {
 public:
  Map(const Layout& layout, const std::vector<std::string>& labels)
      : labels_(labels), pieces_(layout.pieces), rows_(MapRows(layout)) {
    for (const Piece& piece : pieces_) total_ += piece.size;
  }

  std::string Draw(std::size_t request) {
    double at = 0;
    double last_mark = -kWidth;
    std::string marks;
    for (std::size_t first = 0, end = 0; first < pieces_.size(); first = end) {
      double width = Width(pieces_[end++].size);
      while (width < kNarrowest && end < pieces_.size() && Width(pieces_[end].size) < kNarrowest) {
        width += Width(pieces_[end++].size);
      }
      if (end == first + 1) {
        DrawOne(pieces_[first], at);
      } else {
        DrawMany(pieces_.subspan(first, end - first), at, width);
      }
      const auto starts_chunk = [](const Piece& piece) { return piece.starts_chunk; };
      if (std::any_of(&pieces_[first], pieces_.data() + end, starts_chunk) &&
          at - last_mark >= kNarrowest) {
        const double row = std::floor(at / kWidth);
        marks += StrCat("M", Tenths(at - row * kWidth), " ", row * kPitch - 2, "v", kHeight + 4);
        last_mark = at;
      }
      at += width;
    }
    svg_ += SvgPath("chunk", marks);
    double height = rows_ * kPitch;
    if (request > 0) {
      const double width = std::clamp(Width(request), 1.0, kWidth);
      const std::string name =
          StrCat("The request: ", FormatBytes(request),
                 Width(request) > kWidth ? StrCat(", or ", Tenths(Width(request) / kWidth), " rows")
                                         : ", to scale");
      const bool inside = width > 300;
      svg_ += SvgRect("request", 0, height + 6, width, kHeight);
      svg_ +=
          SvgText(inside ? "on-block" : "focus-name", inside ? 8 : width + 8, height + 22, name);
      height += kPitch + 6;
    }
    return StrCat("<svg class='map' viewBox='-1 -3 1002 ", height,
                  "' role='img' aria-label='Blocks and holes'>", svg_, "</svg>");
  }

 private:
  double Width(std::size_t bytes) const { return rows_ * kWidth * Ratio(bytes, total_); }

  void DrawOne(const Piece& piece, double at) {
    const std::string size = FormatBytes(piece.size);
    if (piece.block == nullptr)
      return Bar("hole", at, Width(piece.size), 1, "Hole of " + size, size);
    const std::string& label = labels_[piece.block->label];
    Bar("block " + ColourClass(piece.owner), at, Width(piece.size), 1,
        StrCat(size, ", from line ", FormatCount(piece.block->line), label.empty() ? "" : "\n",
               Html(label)),
        size);
  }

  // A bar as high as the blocks' share, in the colour of their largest owner.
  void DrawMany(std::span<const Piece> pieces, double at, double width) {
    std::array<std::size_t, kColours + 1> by_owner = {};
    std::size_t blocks = 0;
    std::size_t used = 0;
    std::size_t all = 0;
    for (const Piece& piece : pieces) {
      all += piece.size;
      if (piece.block == nullptr) continue;
      by_owner[std::min(piece.owner, kColours)] += piece.size;
      used += piece.size;
      ++blocks;
    }
    const std::string title =
        StrCat(FormatCount(blocks, "block"), " with ", FormatBytes(used), " of ", FormatBytes(all));
    if (used < all) Bar("hole many", at, width, 1, title);
    const std::size_t owner = std::max_element(by_owner.begin(), by_owner.end()) - by_owner.begin();
    if (used > 0) Bar("block many " + ColourClass(owner), at, width, Ratio(used, all), title);
  }

  void Bar(const std::string& style, double at, double width, double fill, const std::string& title,
           std::string name = {}) {
    for (int row = static_cast<int>(at / kWidth); row < rows_ && row * kWidth < at + width; ++row) {
      const double left = Tenths(std::max(at - row * kWidth, 0.0));
      const double part = Tenths(std::min(at + width - row * kWidth, kWidth)) - left;
      svg_ +=
          SvgRect(style, left, row * kPitch + kHeight * (1 - fill), part, kHeight * fill, title);
      if (name.empty() || part < kNamedWidth) continue;
      svg_ += SvgText(style == "hole" ? "on-hole" : "on-block", left + 6, row * kPitch + 16,
                      std::exchange(name, {}));
    }
  }

  const std::vector<std::string>& labels_;
  const std::span<const Piece> pieces_;
  const int rows_;
  std::size_t total_ = 0;
  std::string svg_;
};

}  // namespace

int MapRows(const Layout& layout) {
  return static_cast<int>(std::clamp<std::size_t>(layout.pieces.size() / 4, 1, 8));
}

std::string DrawMap(const Layout& layout, const std::vector<std::string>& labels,
                    std::size_t request) {
  return Map(layout, labels).Draw(request);
}

}  // namespace paddle_lite::tools
