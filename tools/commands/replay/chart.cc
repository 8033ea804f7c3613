#include "tools/commands/replay/chart.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "tools/commands/replay/markup.h"

namespace paddle_lite::tools {
namespace {

constexpr std::size_t kColumns = 920;  // Each is one unit wide.
constexpr std::size_t kColumnsPerTip = 8;
constexpr double kLeft = 70;
constexpr double kRight = kLeft + kColumns;
constexpr double kTop = 22;
constexpr double kBottom = 252;

// The extremes within a column, so that no spike is lost.
struct Column {
  std::size_t least = 0;
  std::size_t allocated = 0;
  std::size_t reserved = 0;
  std::size_t limit = 0;
};

// The least of 1, 2, 5, 10, 20... that reaches `least`.
double RoundStep(double least) {
  const double power = std::pow(10, std::floor(std::log10(std::max(least, 1.0))));
  return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

class Chart {
 public:
  Chart(const Report& report, Axis axis) : report_(report), axis_(axis) {
    PoolFigures now;
    for (const Event& event : report.history.events) {
      while (columns_.size() <= ColumnOf(event)) {
        columns_.push_back({now.allocated, now.allocated, now.reserved, now.limit});
      }
      now.Apply(event);
      Column& column = columns_.back();
      column = {std::min(column.least, now.allocated), std::max(column.allocated, now.allocated),
                std::max(column.reserved, now.reserved), now.limit};
      if (&event == &report.focus()) at_focus_ = static_cast<double>(now.allocated);
    }
    if (report.failures == 0) {
      columns_.resize(kColumns, {now.allocated, now.allocated, now.reserved, now.limit});
    }
    // What is far above the use would flatten it.
    const auto used = static_cast<double>(std::max(report.peak.reserved, report.peak.allocated));
    const auto limit = static_cast<double>(report.peak.limit);
    const double wanted =
        report.failures > 0 ? at_focus_ + static_cast<double>(report.focus().bytes) : 0;
    top_ = std::max(used, limit <= 2.5 * used || used == 0 ? limit : 0);
    top_ = 1.06 * std::max({top_, std::min(wanted, 1.5 * top_), 1024.0});
  }

  std::string Draw() const {
    const std::string floor = StrCat("V", kBottom, "H", kLeft, "Z");
    return StrCat("<svg class='chart ", axis_.is_time ? "by-time" : "by-line",
                  "' viewBox='0 0 1000 278' role='img' aria-label='Allocated and reserved memory, "
                  "and the limit'>",
                  SvgPath("reserved", Steps(&Column::reserved) + floor),
                  SvgPath("allocated", Steps(&Column::allocated) + floor),
                  SvgPath("steady", Steps(&Column::least) + floor), Grid(),
                  SvgPath("limit", Steps(&Column::limit)), Tips(), Focus(), "</svg>");
  }

 private:
  std::size_t ColumnOf(const Event& event) const {
    const double share = static_cast<double>(axis_.Of(event)) / Span();
    return std::min(kColumns - 1, static_cast<std::size_t>(share * kColumns));
  }
  // With a margin, so that the last event can be seen.
  double Span() const { return 1.02 * std::max(static_cast<double>(axis_.end), 1.0); }
  double Y(double bytes) const {
    return Tenths(kBottom - (kBottom - kTop) * std::min(bytes / top_, 1.0));
  }

  // A line leaves a gap where it is above the chart, and before the place's first event.
  std::string Steps(std::size_t Column::*field) const {
    std::string path = StrCat("M", kLeft, " ", kBottom);
    const bool line = field == &Column::limit;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const std::size_t value = columns_[i].*field;
      const std::size_t first = i;
      while (i + 1 < columns_.size() && columns_[i + 1].*field == value) ++i;
      if (line && (value == 0 || static_cast<double>(value) > top_)) continue;
      path += line ? StrCat("M", kLeft + static_cast<double>(first), " ") : "V";
      path += StrCat(Y(static_cast<double>(value)), "H", kLeft + static_cast<double>(i + 1));
    }
    return path;
  }

  std::string Grid() const {
    std::string svg;
    const double unit = std::pow(1024, std::floor(std::log2(std::max(top_ / 3, 1.0)) / 10));
    const double rise = unit * RoundStep(top_ / unit / 6);
    for (int i = 0; i * rise <= top_; ++i) {
      const double bytes = i * rise;
      const auto tick = static_cast<std::size_t>(bytes / unit);
      const std::string unit_name = FormatBytes(static_cast<std::size_t>(unit)).substr(1);
      svg += SvgPath("grid", StrCat("M", kLeft, " ", Y(bytes), "H", kRight));
      svg += SvgText("end", kLeft - 8, Y(bytes) + 4, i == 0 ? "0" : FormatCount(tick) + unit_name);
    }
    const double run = RoundStep(Span() / 8);
    for (int i = 0; i * run < 0.97 * Span(); ++i) {
      const double x = Tenths(kLeft + kColumns * i * run / Span());
      svg += SvgPath("tick", StrCat("M", x, " ", kBottom, "v5"));
      svg += SvgText("middle", x, kBottom + 19, i == 0 ? "0" : axis_.Format(i * run));
    }
    return svg;
  }

  // The peak or the failure, and the limit that held then.
  std::string Focus() const {
    const Event& event = report_.focus();
    const double x = kLeft + static_cast<double>(ColumnOf(event)) + 0.5;
    const double y = Y(at_focus_);
    const auto name = [&](const std::string& style, double height, const std::string& text) {
      const bool leftwards = x > kLeft + kColumns / 2.0;
      return SvgText(style + (leftwards ? " end" : ""), leftwards ? x - 6 : x + 6, height, text);
    };
    const auto limit = static_cast<double>(report_.peak.limit);
    const std::string svg = SvgPath("focus", StrCat("M", x, " ", kTop - 18, "V", y)) +
                            name("limit-name", Y(limit) + (limit > top_ ? 7 : -6),
                                 StrCat("Limit ", FormatFigure(report_.peak.limit),
                                        limit > top_ ? ", above the chart" : ""));
    if (report_.failures == 0) {
      return svg + SvgRect("peak", x - 2.5, y - 2.5, 5, 5) +
             name("focus-name", kTop - 9, "Peak " + FormatFigure(report_.peak.allocated));
    }
    const double top = Y(at_focus_ + static_cast<double>(event.bytes));
    return svg + SvgRect("request", x - 1, top, 8, std::max(y - top, 2.0)) +
           name("focus-name", kTop - 9, "Asked for " + FormatBytes(event.bytes));
  }

  std::string Tips() const {
    std::string svg;
    for (std::size_t first = 0; first < columns_.size(); first += kColumnsPerTip) {
      Column most;
      for (std::size_t i = first; i < std::min(first + kColumnsPerTip, columns_.size()); ++i) {
        most = {0, std::max(most.allocated, columns_[i].allocated),
                std::max(most.reserved, columns_[i].reserved), columns_[i].limit};
      }
      if (most.limit == 0) continue;
      svg +=
          SvgRect("tip", kLeft + static_cast<double>(first), kTop, kColumnsPerTip, kBottom - kTop,
                  StrCat(axis_.Format(Span() * Ratio(first, kColumns)), "\nAllocated ",
                         FormatFigure(most.allocated), "\nReserved ", FormatFigure(most.reserved),
                         "\nLimit ", FormatFigure(most.limit)));
    }
    return svg;
  }

  const Report& report_;
  const Axis axis_;
  std::vector<Column> columns_;  // After a failure, they stop at the last event.
  double at_focus_ = 0;
  double top_ = 0;
};

}  // namespace

std::string Axis::Format(double position) const {
  if (!is_time) return "line " + FormatCount(static_cast<std::size_t>(position));
  if (position < 1e3) return StrCat(std::round(position), " µs");
  return position < 1e6 ? StrCat(Tenths(position / 1e3), " ms")
                        : StrCat(Tenths(position / 1e6), " s");
}

std::string DrawChart(const Report& report, Axis axis) { return Chart(report, axis).Draw(); }

}  // namespace paddle_lite::tools
