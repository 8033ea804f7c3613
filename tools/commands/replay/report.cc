#include "tools/commands/replay/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::tools {

Report::Report(History shown, std::optional<std::size_t> smallest)
    : history(std::move(shown)), smallest_limit(smallest) {
  PoolFigures now;
  for (std::size_t i = 0; i < history.events.size(); ++i) {
    const Event& event = history.events[i];
    const bool fails = event.verb == Verb::kFail;
    now.Apply(event);
    if (fails || i == 0 || (failures == 0 && now.allocated > peak.allocated)) {
      focus_index = i;
      peak.limit = now.limit;
    }
    peak.live = std::max(peak.live, now.live);
    peak.allocated = std::max(peak.allocated, now.allocated);
    peak.reserved = std::max(peak.reserved, now.reserved);
    events += event.allocates() || event.verb == Verb::kFree || fails;
    system_allocations += event.reserves();
    failures += fails;
  }
}

std::string_view Report::Caveat() const {
  if (failures == 0 || !smallest_limit || *smallest_limit > peak.limit) return {};
  return "The model fits this limit, so do not rely on its smallest one. Either the system had "
         "less "
         "memory than the limit, or threads and streams kept blocks in other places.";
}

std::string FormatCount(std::size_t count) {
  std::string text = std::to_string(count);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string FormatCount(std::size_t count, std::string_view noun) {
  return StrCat(FormatCount(count), " ", noun, count == 1 ? "" : "s");
}

std::string FormatLimit(std::optional<std::size_t> limit) {
  return limit ? FormatCount(*limit / kMiB) + " MiB" : "none";
}

std::string FormatFigure(std::size_t bytes) {
  return bytes < kGiB ? FormatBytes(bytes) : FormatLimit(bytes);
}

std::string ToText(const Report& report) {
  std::string text = StrCat(report.history.place, ": ", FormatCount(report.events, "event"),
                            "\n  Peak live                 ", FormatFigure(report.peak.live),
                            "\n  Peak allocated            ", FormatFigure(report.peak.allocated),
                            "\n  Peak reserved             ", FormatFigure(report.peak.reserved),
                            "\n  Limit                     ", FormatFigure(report.peak.limit),
                            "\n  Smallest limit that fits  ", FormatLimit(report.smallest_limit),
                            "\n  System allocations        ", report.system_allocations, "\n");
  if (report.failures == 0) return text;
  return StrCat(text, "  Failures                  ", report.failures, ", the last on line ",
                report.focus().line, ":\n  ", report.history.last_failure,
                report.Caveat().empty() ? "" : "\n  ", report.Caveat(), "\n");
}

nlohmann::ordered_json ToJson(const Report& report) {
  nlohmann::ordered_json json = {{"place", ToString(report.history.place)},
                                 {"events", report.events},
                                 {"peak_live", report.peak.live},
                                 {"peak_allocated", report.peak.allocated},
                                 {"peak_reserved", report.peak.reserved},
                                 {"limit", report.peak.limit},
                                 {"system_allocations", report.system_allocations},
                                 {"smallest_limit", nullptr},
                                 {"failures", report.failures},
                                 {"last_failure", nullptr}};
  if (report.smallest_limit) json["smallest_limit"] = *report.smallest_limit;
  if (report.failures > 0) {
    json["last_failure"] = {{"line", report.focus().line},
                            {"bytes", report.focus().bytes},
                            {"message", report.history.last_failure}};
  }
  return json;
}

}  // namespace paddle_lite::tools
