// A history's headline figures.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "tools/commands/replay/history.h"

namespace paddle_lite::tools {

struct Report {
  Report(History shown, std::optional<std::size_t> smallest);

  const Event& focus() const { return history.events[focus_index]; }

  // A sentence if the smallest limit contradicts the failure, or else nothing.
  std::string_view Caveat() const;

  History history;
  std::optional<std::size_t> smallest_limit;
  PoolFigures peak;        // Its limit is the one at the focus.
  std::size_t events = 0;  // Allocations, frees and failures.
  std::size_t system_allocations = 0;
  std::size_t failures = 0;
  // The last failure, or else the event that first brings `allocated` to its peak.
  std::size_t focus_index = 0;
};

// "1,024".
std::string FormatCount(std::size_t count);
// "1,024 blocks" for "block".
std::string FormatCount(std::size_t count, std::string_view noun);
// "1,024 MiB", which unlike FormatBytes is exact, or "none".
std::string FormatLimit(std::optional<std::size_t> limit);
// FormatBytes, but large figures stay in MiB, the unit of the limits, to be compared at a glance.
std::string FormatFigure(std::size_t bytes);

std::string ToText(const Report& report);
nlohmann::ordered_json ToJson(const Report& report);

}  // namespace paddle_lite::tools
