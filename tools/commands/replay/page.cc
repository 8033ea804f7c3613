#include "tools/commands/replay/page.h"

#include <algorithm>

#include "platform/internal.h"
#include "tools/commands/replay/chart.h"
#include "tools/commands/replay/map.h"
#include "tools/commands/replay/markup.h"
#include "tools/commands/replay/page_style.h"

namespace paddle_lite::tools {
namespace {

constexpr std::size_t kMostParts = 3;

std::string Card(std::string_view name, const std::string& figure, const std::string& note) {
  return StrCat("<div><dt>", name, "</dt><dd><b>", figure, "</b>", note, "</dd></div>");
}

std::string HowToSet(Place place, std::size_t limit) {
  if (is_cpu_place(place))
    return StrCat("memory::SetLimit(CPUPlace(), ", limit / kMiB, "UL &lt;&lt; 20)");
  return StrCat(is_gpu_place(place) ? "--gpu" : "--cuda_pinned", "_memory_limit_mb=", limit / kMiB);
}

std::string Percent(std::size_t part, std::size_t whole) {
  const double percent = Tenths(100 * Ratio(part, whole));
  return percent == 0 && part > 0 ? "&lt;0.1%" : StrCat(percent, "%");
}

std::string Cards(const Report& report) {
  const PoolFigures& peak = report.peak;
  const std::optional<std::size_t> smallest = report.smallest_limit;
  return StrCat(
      "<dl>",
      Card("Peak allocated", FormatFigure(peak.allocated), FormatCount(report.events, "event")),
      Card("Peak reserved", FormatFigure(peak.reserved),
           FormatCount(report.system_allocations, "system allocation")),
      Card("Limit", FormatFigure(peak.limit),
           Percent(peak.reserved, peak.limit) + " reserved at most"),
      Card("Smallest limit that fits", FormatLimit(smallest),
           smallest ? StrCat("<code>", HowToSet(report.history.place, *smallest), "</code>")
                    : "The requests are beyond any limit"),
      "</dl>");
}

std::string Key(std::string_view style) { return StrCat("<i class='key ", style, "'></i>"); }

std::string DescribeHoles(const Layout& layout) {
  Share blocks;
  Share holes;
  std::size_t largest = 0;
  std::size_t chunks = 0;
  for (const Piece& piece : layout.pieces) {
    Share& share = piece.block == nullptr ? holes : blocks;
    share.bytes += piece.size;
    ++share.blocks;
    if (piece.block == nullptr) largest = std::max(largest, piece.size);
    chunks += piece.starts_chunk;
  }
  if (chunks == 0) return "Nothing is reserved.";
  std::string text =
      StrCat(FormatFigure(blocks.bytes), " in ", FormatCount(blocks.blocks, "block"), " and ");
  text += holes.blocks == 0
              ? "no holes"
              : StrCat(FormatFigure(holes.bytes), " in ", FormatCount(holes.blocks, "hole"));
  if (holes.blocks > 1) text += ", the largest " + FormatBytes(largest);
  text += StrCat(". A row is ", FormatBytes((blocks.bytes + holes.bytes) / MapRows(layout)), ".");
  if (chunks == 1) return text;
  return StrCat(text, " Upright lines start the ", FormatCount(chunks, "chunk"),
                "; holes in different chunks cannot join.");
}

std::string Owners(const Layout& layout) {
  const auto row = [&](const Share& share, std::size_t rank, bool part) {
    return StrCat(
        "<tr class='", part ? "part " : "owner ", ColourClass(rank), "'><td>", part ? "" : Key(""),
        "<bdi>", Html(share.name), "</bdi></td><td>", FormatFigure(share.bytes), "</td><td>",
        FormatCount(share.blocks), "</td><td>", Percent(share.bytes, layout.levels.allocated),
        "</td><td><div class='bar' style='width:",
        Tenths(100 * Ratio(share.bytes, layout.levels.allocated)), "%'></div></td></tr>\n");
  };
  const auto rest = [](const auto& shares, std::size_t first) {
    Share sum = {FormatCount(shares.size() - first, "other")};
    for (std::size_t i = first; i < shares.size(); ++i) {
      sum.bytes += shares[i].bytes;
      sum.blocks += shares[i].blocks;
    }
    return shares.size() == first + 1 ? Share(shares[first]) : sum;
  };
  std::string html = StrCat("<table><tr><th>",
                            layout.labelled ? "Scope" : "No block has a scope, so they go by size",
                            "</th><th>Size</th><th>Blocks</th><th>Share</th><th></th></tr>\n");
  for (std::size_t rank = 0; rank < std::min(layout.owners.size(), kColours); ++rank) {
    const Owner& owner = layout.owners[rank];
    html += row(owner, rank, false);
    for (std::size_t i = 0; i < std::min(owner.parts.size(), kMostParts); ++i)
      html += row(owner.parts[i], rank, true);
    if (owner.parts.size() > kMostParts) html += row(rest(owner.parts, kMostParts), rank, true);
  }
  if (layout.owners.size() > kColours) html += row(rest(layout.owners, kColours), kColours, false);
  return html + "</table>";
}

std::string Section(const Report& report, const std::vector<std::string>& labels,
                    const std::vector<Axis>& axes) {
  const bool failed = report.failures > 0;
  const Event& focus = report.focus();
  std::string when;
  for (const Axis axis : axes)
    when += (when.empty() ? "" : ", ") + axis.Format(static_cast<double>(axis.Of(focus)));
  std::string html =
      StrCat("<section class='", failed ? "failed" : "", "'><h2>", report.history.place,
             " <span class='verdict'>", failed ? "Out of memory" : "Within its limit",
             "</span></h2>\n", Cards(report));
  if (failed) {
    const std::string& label = labels[focus.label];
    html += StrCat(
        "<p class='failure'><b>",
        report.failures > 1 ? StrCat("The last of ", FormatCount(report.failures), " failures, at ")
                            : "At ",
        when, label.empty() ? "" : StrCat(", in <bdi>", Html(label), "</bdi>"), "</b><br>",
        Html(report.history.last_failure),
        report.Caveat().empty() ? "" : StrCat("<br><b>", report.Caveat(), "</b>"), "</p>");
  }
  html += StrCat("\n<h3>Over time</h3><p class='legend'><span>", Key("steady"),
                 "Allocated</span><span>", Key("allocated"), "Allocated briefly</span><span>",
                 Key("reserved"), "Reserved</span><span>", Key("limit"), "Limit</span></p>\n");
  for (const Axis axis : axes) html += DrawChart(report, axis);

  const Layout layout = LayoutAfter(report.history, report.focus_index, labels);
  const std::string_view moment = failed ? "failure" : "peak";
  html += StrCat("\n<h3>Blocks and holes at the ", moment, failed ? "" : StrCat(" (", when, ")"),
                 "</h3><p class='holes'>", DescribeHoles(layout), "</p>\n");
  if (!layout.pieces.empty()) html += DrawMap(layout, labels, failed ? focus.bytes : 0);
  if (!layout.owners.empty())
    html += StrCat("\n<h3>Largest owners at the ", moment, "</h3>", Owners(layout));
  return html + "</section>\n";
}

}  // namespace

std::string ToHtml(const Page& page) {
  std::vector<Axis> axes = {{.is_time = true}, {.is_time = false}};
  for (const Report& report : page.reports) {
    for (Axis& axis : axes) axis.end = std::max(axis.end, axis.Of(report.history.events.back()));
  }
  if (axes.front().end == 0) axes.erase(axes.begin());
  std::string html = StrCat(
      "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
      "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src "
      "'unsafe-inline'\">\n"
      "<meta name='viewport' content='width=device-width, initial-scale=1'>\n<title>",
      Html(page.title), "</title>\n<style>", kPageStyle, "</style></head><body>\n<h1>",
      Html(page.title), "</h1><p>", Html(page.source), "</p>\n");
  if (axes.size() > 1) {
    html +=
        "<input type='radio' name='axis' id='by-time' checked><label for='by-time'>By time</label>"
        "<input type='radio' name='axis' id='by-line'><label for='by-line'>By line of the "
        "file</label>\n";
  }
  for (const bool failed : {true, false}) {
    for (const Report& report : page.reports) {
      if ((report.failures > 0) == failed) html += Section(report, page.labels, axes);
    }
  }
  return html +
         "<footer>The smallest limit comes from replaying the requests, failed ones included, on a "
         "model of the pool. It knows nothing of what a job would have asked for after it stopped, "
         "and threads and streams can move blocks, so leave a margin.</footer>\n</body></html>\n";
}

}  // namespace paddle_lite::tools
