#include "tools/commands/replay/trace.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <vector>

namespace paddle_lite::tools {
namespace {

class TraceParser {
 public:
  explicit TraceParser(Lines& lines) : lines_(lines) {}

  Trace Parse(std::size_t most_lines) {
    while (lines_.Next()) {
      if (lines_.number() > most_lines) {
        Refuse("a trace has at most ", most_lines, " lines. Keep fewer steps.");
      }
      ParseLine(lines_.text());
    }
    if (trace_.events.empty()) lines_.RefuseEmpty();
    return std::move(trace_);
  }

 private:
  template <typename... Parts>
  [[noreturn]] void Refuse(const Parts&... parts) const {
    lines_.Refuse(parts...);
  }

  void ParseLine(std::string_view text) {
    std::string_view rest = text.substr(0, text.find('#'));
    const std::string_view verb = TakeWord(rest);
    const std::string_view id = TakeWord(rest);
    const std::string_view size = TakeWord(rest);
    if (verb.empty()) return;
    if (verb == "a" && !size.empty() && TakeWord(rest).empty()) return Allocate(id, size);
    if (verb == "f" && !id.empty() && size.empty()) return Free(id);
    Refuse("expected `a ID BYTES` or `f ID`, not ", Quote(text.substr(0, 80)), ".");
  }

  void Allocate(std::string_view id, std::string_view size) {
    const auto bytes = ParseNumber<std::size_t>(size);
    if (!bytes) Refuse(Quote(size), " is not a whole number of bytes.");
    if (__builtin_add_overflow(live_bytes_, *bytes, &live_bytes_)) {
      Refuse("the live bytes overflow 64 bits.");
    }
    if (live_.size() == kMostLiveBlocks) {
      Refuse("at most ", kMostLiveBlocks,
             " blocks may be live. Check that the trace has its frees.");
    }
    if (free_slots_.empty()) free_slots_.push_back(trace_.slots++);
    const TraceEvent event = {true, free_slots_.back(), *bytes, lines_.number()};
    free_slots_.pop_back();
    const auto [entry, fresh] = live_.try_emplace(std::string(id), event);
    if (!fresh) Refuse("block ", Quote(id), " is still live from line ", entry->second.line, ".");
    trace_.events.push_back(event);
    trace_.peak_live = std::max(trace_.peak_live, live_bytes_);
  }

  void Free(std::string_view id) {
    const auto entry = live_.extract(std::string(id));
    if (entry.empty()) Refuse("block ", Quote(id), " is freed, but is not live.");
    const TraceEvent& made = entry.mapped();
    live_bytes_ -= made.bytes;
    free_slots_.push_back(made.slot);
    trace_.events.push_back({false, made.slot, made.bytes, lines_.number()});
  }

  Lines& lines_;
  Trace trace_;
  std::unordered_map<std::string, TraceEvent> live_;
  std::vector<std::uint32_t> free_slots_;
  std::size_t live_bytes_ = 0;
};

}  // namespace

Trace ParseTrace(std::istream& input, std::string_view name, std::size_t most_lines) {
  Lines lines(input, name);
  return ParseTrace(lines, most_lines);
}

Trace ParseTrace(Lines& lines, std::size_t most_lines) {
  return TraceParser(lines).Parse(most_lines);
}

}  // namespace paddle_lite::tools
