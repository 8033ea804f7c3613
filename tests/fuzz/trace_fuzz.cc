// The input is a plain trace or a recording.
#include <algorithm>
#include <optional>
#include <sstream>

#include "platform/base/text.h"
#include "tests/fuzz/fuzz.h"
#include "tools/commands/replay/layout.h"
#include "tools/commands/replay/recording.h"
#include "tools/commands/replay/trace.h"

namespace paddle_lite::fuzz {
namespace {

tools::Trace Parse(std::string_view text) {
  std::istringstream input{std::string(text)};
  // A name that needs escaping, and a limit that short inputs can pass.
  return tools::ParseTrace(input, "\x1b[2J", 200);
}

// With slots for ids, and each event on its line.
std::string Render(const tools::Trace& trace) {
  std::string text;
  std::size_t line = 1;
  for (const tools::TraceEvent& event : trace.events) {
    Require(event.line >= line + (text.empty() ? 0 : 1), "events are in the order of their lines");
    text.append(event.line - line, '\n');
    line = event.line;
    text += event.allocates ? StrCat("a ", event.slot, " ", event.bytes) : StrCat("f ", event.slot);
  }
  return text;
}

void Replay(const tools::Trace& trace) {
  std::vector<std::optional<std::size_t>> blocks(trace.slots);
  std::size_t live = 0;
  std::size_t peak = 0;
  for (const tools::TraceEvent& event : trace.events) {
    Require(event.slot < blocks.size(), "a slot exists");
    std::optional<std::size_t>& block = blocks[event.slot];
    if (event.allocates) {
      Require(!block, "no two live blocks share a slot");
      Require(!__builtin_add_overflow(live, event.bytes, &live), "the live bytes fit 64 bits");
      block = event.bytes;
    } else {
      Require(block == event.bytes, "a free matches its allocation");
      live -= event.bytes;
      block.reset();
    }
    peak = std::max(peak, live);
  }
  Require(peak == trace.peak_live, "the peak is that of the events");
}

void CheckHistory(const tools::History& history, const std::vector<std::string>& labels) {
  std::vector<const tools::Event*> blocks(history.slots);
  for (const tools::Event& event : history.events) {
    Require(event.label < labels.size(), "a label exists");
    if (!event.allocates() && event.verb != tools::Verb::kFree) continue;
    Require(event.slot < blocks.size(), "a slot exists");
    const tools::Event* made =
        std::exchange(blocks[event.slot], event.allocates() ? &event : nullptr);
    Require(event.allocates() ? made == nullptr : made != nullptr && made->size == event.size,
            "a free matches its allocation");
  }
  const tools::Layout layout = tools::LayoutAfter(history, history.events.size() - 1, labels);
  std::size_t owned = 0;
  for (const tools::Owner& owner : layout.owners) owned += owner.bytes;
  Require(owned == layout.levels.allocated, "the owners share what is allocated");
  for (const tools::Piece& piece : layout.pieces) Require(piece.size > 0, "no piece is empty");
  Require(Escape(history.last_failure) == history.last_failure, "a message is escaped");
}

bool CheckRecording(tools::Lines& lines) {
  tools::Recording recording;
  if (!Accepts([&] { recording = tools::ParseRecording(lines); })) return false;
  for (const std::string& label : recording.labels)
    Require(Escape(label) == label, "a label is escaped");
  for (const tools::History& history : recording.places) CheckHistory(history, recording.labels);
  return true;
}

}  // namespace

bool Check(std::string_view input) {
  std::istringstream stream{std::string(input)};
  tools::Lines lines(stream, "\x1b[2J");
  bool recorded = false;
  if (!Accepts([&] { recorded = tools::IsRecording(lines); })) return false;
  if (recorded) return CheckRecording(lines);
  tools::Trace trace;
  if (!Accepts([&] { trace = Parse(input); })) return false;
  Replay(trace);
  const std::string text = Render(trace);
  Require(Render(Parse(text)) == text, "a trace reads back");
  return true;
}

}  // namespace paddle_lite::fuzz
